#pragma once

// Weights that are read where they lie in the file, and widened or packed a part at a time.

#include "exec/kernels/vectors.hpp"

namespace onnx_opt::kernels {

/// How much of a streamed weight is resident at once.
inline constexpr int64_t kSlabBytes = int64_t{8} << 20;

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

}  // namespace onnx_opt::kernels
