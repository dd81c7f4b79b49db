#pragma once

#include <limits>
#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Bounds on every element of a tensor. The widest interval also stands for "may be NaN".
struct Interval {
  double low = -kInfinity;
  double high = kInfinity;

  std::optional<double> only_value() const {
    return low == high ? std::optional(low) : std::nullopt;
  }
};

/// What the nodes that compute `value` prove about its elements, whatever the graph's inputs.
Interval interval_of(const Value& value);

/// `number` as an element of `type` would hold it.
double rounded_to(DType type, double number);

}  // namespace onnx_opt
