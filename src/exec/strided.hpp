#pragma once

// Walks and copies strided views of tensors, whatever their element type.

#include <array>
#include <functional>
#include <span>

#include "exec/kernel.hpp"

namespace onnx_opt {

/// A stretch of a row-major walk along which each operand advances by a fixed step.
struct Run {
  static constexpr size_t kMaxOperands = 3;

  /// How many elements of the walk come before.
  int64_t start = 0;
  int64_t length = 0;
  /// For each operand, in elements.
  std::array<int64_t, kMaxOperands> offset{};
  std::array<int64_t, kMaxOperands> step{};
};

/// Covers `dims` with runs that are as long as the operands' strides allow, on several threads.
/// `cost` is as for ThreadPool::parallel_for, for one element.
void for_each_run(const KernelCall& call, const Ints& dims, std::span<const Ints> strides,
                  int64_t cost, const std::function<void(const Run&)>& body);

/// Steps `index` to the next position in `dims`, in row-major order. False after the last.
bool next_index(Ints& index, const Ints& dims);

/// Where a view's elements are: the one at index i is at offset + i . strides.
struct View {
  Ints strides;
  int64_t offset = 0;
};

/// Bytes per element. Throws Unsupported for strings and for types narrower than a byte.
size_t element_size(DType type);

/// Copies a region of `dims` between tensors of one type. The caller vouches for the bounds.
void copy_region(const KernelCall& call, const Ints& dims, const Tensor& source, const View& from,
                 Tensor& target, const View& to);
/// A copy that the kernel may go on to change.
Tensor copy_of(const KernelCall& call, const Tensor& x);
/// The one element of `value`, repeated.
Tensor filled(const KernelCall& call, const Tensor& value, const Ints& dims);
/// `source` with its axes in the order of `permutation`, which must be valid.
Tensor permuted(const KernelCall& call, const Tensor& source, const Ints& permutation);
/// The positions [begin, begin + length) of `axis`, which must be in range.
Tensor narrowed(const KernelCall& call, const Tensor& source, int64_t axis, int64_t begin,
                int64_t length);
/// The given positions of `axis`, which must be in range.
Tensor take(const KernelCall& call, const Tensor& source, int64_t axis,
            std::span<const int64_t> positions);
/// Throws Error unless the parts agree in type and in all other axes.
Tensor concatenated(const KernelCall& call, std::span<const Tensor> parts, int64_t axis);
/// Joins the parts along a new axis.
Tensor stacked(const KernelCall& call, std::vector<Tensor> parts, int64_t axis);
/// Throws Error unless the sizes add up to that of `axis`.
std::vector<Tensor> split(const KernelCall& call, const Tensor& source, int64_t axis,
                          const Ints& sizes);

Ints with_axis(Ints dims, int64_t axis, int64_t size);
Ints without_axis(Ints dims, int64_t axis);
Ints with_size(Ints dims, int64_t axis, int64_t size);

}  // namespace onnx_opt
