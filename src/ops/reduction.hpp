#pragma once

// Operators that combine the elements along some axes.

#include <optional>

#include "ops/operands.hpp"

namespace onnx_opt::ops {

struct Reduction {
  /// Sorted, and counted from the front. Empty if the node reduces none.
  Ints axes;
  bool keeps_dims = true;

  bool reduces(int64_t axis) const;
};

/// For Trait::Reduces, FindsExtremum and PoolsGlobally. Needs the input's rank and the axes.
Reduction read_reduction(const Operands& in);
inline std::optional<Reduction> reduction_of(const Node& node) {
  return try_reading(read_reduction, node);
}

/// The axes from `begin` up to `end`.
struct AxisSpan {
  int64_t begin;
  int64_t end;
  bool operator==(const AxisSpan&) const = default;
};

/// The axes over which Trait::Softmax, NormalizesRows or Hardmax normalizes. Needs the rank.
AxisSpan read_normalized_axes(const Operands& in);
inline std::optional<AxisSpan> normalized_axes_of(const Node& node) {
  return try_reading(read_normalized_axes, node);
}

}  // namespace onnx_opt::ops
