#pragma once

// For kernels that run the vector loops of exec/math.

#include <algorithm>

#include "exec/kernels/support.hpp"
#include "exec/math/loops.hpp"
#include "exec/math/product.hpp"
#include "exec/math/scratch.hpp"

namespace onnx_opt::kernels {

/// Calls `body(index)` for each index below `count`, on all threads.
template <class Body>
void for_each_index(const KernelCall& call, int64_t count, int64_t cost, const Body& body) {
  call.threads().parallel_for(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

/// Applies `activation` to `count` elements, on all threads.
template <class T>
void activate(const KernelCall& call, const Activation& activation, const T* x, T* y,
              int64_t count) {
  if (activation.kind == Activation::Kind::Identity && x == y) return;
  call.threads().parallel_for(count, 1, [&](int64_t begin, int64_t end) {
    loops<T>().activate(activation, x + begin, y + begin, end - begin);
  });
}

/// y = a + b
template <class T>
void add_rows(const T* a, const T* b, T* y, int64_t count) {
  loops<T>().combine(Arithmetic::Add, a, 1, b, 1, y, count);
}

/// y = x * factor
template <class T>
void scale_row(const T* x, T factor, T* y, int64_t count) {
  loops<T>().combine(Arithmetic::Mul, x, 1, &factor, 0, y, count);
}

template <class T>
void softmax_row(const T* x, T* y, int64_t count) {
  const T total = loops<T>().exponentiate(x, loops<T>().maximum(x, count), y, count);
  scale_row(y, 1 / total, y, count);
}

}  // namespace onnx_opt::kernels
