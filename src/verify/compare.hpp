#pragma once

#include <optional>
#include <string>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// An element may be off by `absolute + relative * scale`, where the scale is the largest ordinary
/// magnitude in the expected tensor.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

enum class Agreement { Same, Close, Different };

struct Comparison {
  Agreement agreement = Agreement::Same;
  /// The largest difference between two elements; infinite if the tensors cannot be compared.
  double error = 0;
  /// `error` as a share of the expected tensor's scale.
  double relative_error = 0;
  /// What differs, as in "shape [2,3] became [3,2]"; empty unless Different.
  std::string problem;
};

/// What rounding explains in a graph that computes in `type`.
Tolerance default_tolerance(DType type);

/// Floats are held to `tolerance`, with NaN and infinities in the same places; all else is exact.
Comparison compare(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance);

}  // namespace onnx_opt
