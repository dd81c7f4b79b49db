#pragma once

// The one description of a Slice, a Gather or a part of a Split that takes consecutive positions.

#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt {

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

}  // namespace onnx_opt
