#pragma once

#include <optional>
#include <vector>

#include "ops/operands.hpp"

namespace onnx_opt::ops {

/// One axis of a Slice. Bounds are as written: they may be negative or lie past the end. What is
/// computed from data is absent.
struct SlicedAxis {
  int64_t axis = 0;
  std::optional<Dim> start;
  std::optional<Dim> end;
  std::optional<int64_t> step;
};
using Slice = std::vector<SlicedAxis>;

/// Needs the input's rank and the axes.
Slice read_slice(const Operands& in);
inline std::optional<Slice> slice_of(const Node& node) { return try_reading(read_slice, node); }

/// A SlicedAxis of plain numbers.
struct AxisRange {
  int64_t axis;
  int64_t start;
  int64_t end;
  int64_t step = 1;
};
using AxisRanges = std::vector<AxisRange>;

/// Also needs every bound and step to be a number.
AxisRanges read_ranges(const Operands& in);
std::optional<AxisRanges> ranges_of(const Node& slice);

struct SliceRange {
  Dim first;
  Dim count;
  /// Where the range stops; it may lie before `first`.
  Dim end;
};
/// The positions taken from an axis of `size`, once the bounds are wrapped and clamped. Absent if a
/// bound or its sign is unknown, and where runtimes disagree.
std::optional<SliceRange> range_of(const SlicedAxis& sliced, const Dim& size);

}  // namespace onnx_opt::ops
