#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// An element may be off by `absolute + relative * scale`. The scale is the largest ordinary
/// magnitude in the expected tensor, or less where the element lies in a slice of smaller numbers.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
  /// Allowed on top, for results that cancel to about 0, but only up to a small share of the scale.
  double cancellation = 0;
  /// A slice's scale counts this many times.
  double slice_margin = 2;
};

enum class Agreement { Same, Close, Different };

struct Comparison {
  Agreement agreement = Agreement::Same;
  /// The largest difference between two elements; infinite if the tensors cannot be compared.
  double error = 0;
  /// `error` as a share of the expected tensor's scale, or of a slice's that it is too large for.
  double relative_error = 0;
  /// What differs, as in "has shape [3,2] in place of [2,3]"; empty unless Different.
  std::string problem;
};

/// For tensors that differ in more than their elements.
Comparison incomparable(std::string problem);

/// What rounding explains in a graph that computes in `type`.
Tolerance default_tolerance(DType type);
/// The same for one rewritten step, which has less time to gather error; as a share of its scale.
double step_tolerance(DType type);
/// The one with more rounding error. Any float type is coarser than a type that is none.
DType coarser_type(DType a, DType b);

/// Floats are held to `tolerance`, with NaN and infinities in the same places; all else is exact.
Comparison compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance);
/// As compare(), for tensors of one size but of any shapes and real types.
Comparison compare_elements(const Tensor& expected, const Tensor& actual,
                            const Tolerance& tolerance);

/// False for NaN, infinities and the huge numbers that mask attention scores, any of which would
/// make every other error look small.
inline bool is_ordinary(double number) { return number > -9000 && number < 1e30; }

/// Whether Tensor::double_at() can read this type.
bool is_readable(DType type);
/// Converts the elements from `first` on, as many as `into` takes.
void read_doubles(const Tensor& tensor, int64_t first, std::span<double> into);

/// Shows `visit` all elements as doubles, a few at a time, with the index of the first.
template <class Visitor>
void for_each_block(const Tensor& tensor, const Visitor& visit) {
  std::array<double, 1024> buffer;  // NOLINT: filled before it is read
  for (int64_t first = 0; first < tensor.size(); first += buffer.size()) {
    const std::span block(buffer.data(), std::min<size_t>(buffer.size(), tensor.size() - first));
    read_doubles(tensor, first, block);
    visit(first, std::span<const double>(block));
  }
}

}  // namespace onnx_opt
