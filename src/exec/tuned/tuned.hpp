#pragma once

// What the kernels that rest on exec/math have in common.

#include <algorithm>

#include "exec/kernel.hpp"
#include "exec/math/loops.hpp"
#include "exec/math/product.hpp"
#include "exec/math/scratch.hpp"
#include "exec/thread_pool.hpp"

namespace onnx_opt::tuned {

void add_attention_kernels(KernelTable& table);
void add_channel_norm_kernels(KernelTable& table);
void add_contrib_attention_kernels(KernelTable& table);
void add_convolution_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_pooling_kernels(KernelTable& table);
void add_product_kernels(KernelTable& table);
void add_rotary_kernels(KernelTable& table);
void add_row_norm_kernels(KernelTable& table);
void add_transpose_kernel(KernelTable& table);

/// A kernel that runs one of two instances of a template, by the type of input `typed_input`.
Kernel by_type(void (*for_float)(KernelCall&), void (*for_double)(KernelCall&),
               size_t typed_input = 0);

/// Throws Error unless `tensor` holds T.
void require_type(const Tensor& tensor, DType type);

/// The elements of `tensor`, at whatever alignment they have; null for an omitted tensor.
template <class T>
const T* elements(const Tensor& tensor) {
  if (!tensor) return nullptr;
  require_type(tensor, kDTypeOf<T>);
  return reinterpret_cast<const T*>(tensor.bytes().data());
}

template <class T>
T* writable(Tensor& tensor) {
  return tensor.mutable_values<T>().data();
}

/// Allocates an output and returns its elements.
template <class T>
T* make_output(KernelCall& call, size_t index, Ints dims) {
  return writable<T>(call.output(index, kDTypeOf<T>, std::move(dims)));
}

/// An optional input that must be a vector of `length`; null if it is omitted.
template <class T>
const T* optional_vector(const KernelCall& call, size_t index, int64_t length,
                         std::string_view what) {
  const Tensor& vector = call.optional_input(index);
  if (vector) require_dims(vector, {length}, what);
  return elements<T>(vector);
}

/// Calls `body(index)` for each index below `count`, on all threads.
template <class Body>
void for_each_index(const KernelCall& call, int64_t count, int64_t cost, const Body& body) {
  call.threads().parallel_for(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

/// A raw input as `type`. The executor leaves those of a 16-bit model for the kernel to widen.
Tensor widened(const KernelCall& call, const Tensor& raw, DType type);
/// As above, but only once for a constant.
Tensor widened_input(const KernelCall& call, size_t index, DType type);
/// Part of the first axis of `tensor`, sharing its bytes.
Tensor leading_range(const Tensor& tensor, int64_t first, int64_t count);

/// Completes `product` with raw input `index` as its `b`, and computes it. The input is read as a
/// matrix of `rows` and `columns`, or as the transpose of that. A constant is packed once if the
/// session keeps weights, and is otherwise streamed from its file.
template <class T>
void multiply_by_input(const KernelCall& call, size_t index, int64_t rows, int64_t columns,
                       bool transposed, Product<T> product);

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

/// The offset of element number `index` of a row-major array of `dims` that has these `strides`.
int64_t strided_offset(int64_t index, const Ints& dims, const Ints& strides);

}  // namespace onnx_opt::tuned
