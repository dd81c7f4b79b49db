#pragma once

#include <cstdint>

#include "exec/math/loops.hpp"
#include "exec/thread_pool.hpp"

namespace onnx_opt::kernels {

/// A view of a matrix at any alignment. One of the strides is 1.
template <class T>
struct Matrix {
  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;

  static Matrix dense(const T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns};
  }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  const T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  Matrix column_range(int64_t first, int64_t count) const {
    return {at(0, first), rows, count, row_stride, column_stride};
  }
};

/// c = activation(alpha * a b (+ c) (+ biases)), for float and double.
template <class T>
struct Product {
  Matrix<T> a;
  Matrix<T> b;
  T* c;
  int64_t c_row_stride;
  T alpha = 1;
  bool accumulate = false;
  /// One value for each column, or each row, of `c`.
  const T* column_bias = nullptr;
  const T* row_bias = nullptr;
  Activation activation = {};
  /// What pack() made of `b`. Without it, `b` is read where it lies, a block at a time.
  const T* packed_b = nullptr;
};

/// Without `threads`, runs on the calling thread.
template <class T>
void multiply(const Product<T>& product, ThreadPool* threads = nullptr);

/// The elements that pack() writes.
template <class T>
int64_t packed_count(const Matrix<T>& b);
/// Copies `b` into the order in which products read it.
template <class T>
void pack(const Matrix<T>& b, T* packed, ThreadPool& threads);

}  // namespace onnx_opt::kernels
