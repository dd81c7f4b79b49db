#pragma once

// What a Slice takes, in symbolic sizes.

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// One axis of a Slice, with its bounds as given. What is computed from data is absent.
struct SlicedAxis {
  int64_t axis = 0;
  std::optional<Dim> start;
  std::optional<Dim> end;
  std::optional<int64_t> step;
};

struct SliceRange {
  Dim first;
  Dim count;
  /// Where the range stops; it may lie before `first`.
  Dim end;
};

/// Absent unless the input's rank and the axes are known and valid.
std::optional<std::vector<SlicedAxis>> sliced_axes(const Node& slice);
/// The positions taken from an axis of `size`, once the bounds are wrapped and clamped. Absent if a
/// bound or its sign is unknown.
std::optional<SliceRange> range_of(const SlicedAxis& sliced, const Dim& size);

}  // namespace onnx_opt
