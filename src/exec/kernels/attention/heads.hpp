#pragma once

#include "exec/kernels/vectors.hpp"

namespace onnx_opt::kernels {

/// A view of queries, keys, values or their results as [batch][heads][length][size]. T is const for
/// an input. A stride of 0 repeats along that axis.
template <class T>
struct Heads {
  T* data = nullptr;
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t length = 0;
  int64_t size = 0;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t row_stride = 0;

  /// Stored as [batch, heads, length, size].
  static Heads head_major(T* data, const Ints& dims) {
    return {
        data,   dims[0], dims[1], dims[2], dims[3], dims[1] * dims[2] * dims[3], dims[2] * dims[3],
        dims[3]};
  }
  /// Stored as [batch, length, width], of which the heads take the first heads * size columns.
  static Heads token_major(T* data, const Ints& dims, int64_t heads, int64_t size) {
    return {data, dims[0], heads, dims[1], size, dims[1] * dims[2], size, dims[2]};
  }

  explicit operator bool() const { return data != nullptr; }
  Heads<const T> read_only() const {
    return {data, batch, heads, length, size, batch_stride, head_stride, row_stride};
  }
  Ints dims() const { return {batch, heads, length, size}; }
  T* row(int64_t item, int64_t head, int64_t position) const {
    return data + item * batch_stride + head * head_stride + position * row_stride;
  }
};

/// A tensor of rank 4, or one of rank 3 whose last axis holds `heads` heads.
template <class T>
Heads<T> split_heads(T* data, const Ints& dims, int64_t heads, std::string_view what) {
  if (dims.size() == 4) return Heads<T>::head_major(data, dims);
  require(dims.size() == 3, "{} has rank {}, but needs 3 or 4", what, dims.size());
  require(heads > 0 && dims[2] % heads == 0, "the {} columns of {} do not make {} heads", dims[2],
          what, heads);
  return Heads<T>::token_major(data, dims, heads, dims[2] / heads);
}

/// The angles of a rotary embedding.
template <class T>
struct Rotation {
  /// Tables of [rows][half].
  const T* cos;
  const T* sin;
  int64_t rows;
  /// The first 2 * half features of a head are rotated, and the others copied.
  int64_t half;
  /// Whether a pair is two neighbours, rather than one feature of each half.
  bool interleaved;
  /// The tables' row for each token, as [batch][length].
  Ints positions;
};

/// Throws Error if a position is outside the tables. `x` and `y` may not overlap.
template <class T>
void rotate(const KernelCall& call, const Rotation<T>& rotation, const Heads<const T>& x,
            const Heads<T>& y);

}  // namespace onnx_opt::kernels
