#pragma once

// Moves the symbolic elements of small tensors about, as the operators move numbers.

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// For each axis, the positions to take.
using Selection = std::vector<Ints>;

/// Every position of every axis. Absent unless the value has few enough to track.
std::optional<Selection> select_all(const Value& value);
/// The selected elements of a value that has them, in row-major order.
Dims take_elements(const Value& value, const Selection& selection);
/// The elements of `value` if it were broadcast to `shape`; absent if unknown or too many.
std::optional<Dims> broadcast_elements(const Value& value, const Dims& shape);
Dims transpose_elements(const Value& value, const Ints& permutation);

/// The elements of a float `value` after rounding toward zero, where it is computed from sizes by
/// steps that are exact in floating point.
std::optional<Dims> truncated_elements(const Value& value);

/// A number with a power of two as its denominator.
struct Dyadic {
  int64_t numerator = 0;
  int64_t denominator = 1;
};
/// Absent unless both parts are small, so that a product with a size is exact in float32.
std::optional<Dyadic> as_dyadic(double number);

}  // namespace onnx_opt
