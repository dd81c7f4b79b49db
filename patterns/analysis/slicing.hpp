#pragma once

// Reads and writes Slices and Gathers with constant positions.

#include <optional>
#include <vector>

#include "ops/slice.hpp"
#include "rewrite/patch.hpp"

namespace onnx_opt {

using ops::AxisRange;
using ops::AxisRanges;
using ops::ranges_of;

const Value* emit_ranges(Patch& patch, const Value* x, const AxisRanges& ranges);

/// The positions `begin` up to `end` of one axis of `source`, with 0 <= begin, end <= size.
struct Section {
  const Value* source;
  int64_t axis;
  Dim begin;
  Dim end;
  /// Whether the axis is dropped, as by a Gather with a scalar index.
  bool drops_axis = false;
};

/// Describes a Slice of one axis with step 1, or a Gather of consecutive positions.
std::optional<Section> section_of(const Node& node);
/// The section that a result of a Slice, a Gather or a Split holds.
std::optional<Section> section_of(const Value& value);
/// Null if the bounds are no constant distance from either end of the axis.
const Value* emit_section(Patch& patch, const Section& section);

}  // namespace onnx_opt
