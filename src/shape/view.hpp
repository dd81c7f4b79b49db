#pragma once

#include <optional>
#include <vector>

#include "ops/traits.hpp"
#include "shape/layout.hpp"

namespace onnx_opt {

/// A value described as `scale` times a rearrangement of an earlier one.
struct View {
  const Value* source = nullptr;
  Layout layout;
  double scale = 1;
  /// The nodes that lead from the source to the value, in running order.
  std::vector<const Node*> nodes;

  /// The same source and scale under another layout.
  View with(Layout other) const { return {source, std::move(other), scale, nodes}; }
};

/// What a trace looks through besides Trait::Rearranges.
struct Through {
  /// Expand and Tile.
  bool repeats = false;
  /// Mul and Div by a number.
  bool scales = false;
  /// How many of Slice, Split and Gather of one position.
  int cuts = 0;
  size_t max_nodes = 16;
};

/// The view of `value` from the earliest source within reach. `value` needs a known rank.
View trace_view(const Value& value, const Through& through = {});
/// The layout of `result`, given that of the data that its producer reads.
std::optional<Layout> layout_after(const Layout& layout, const Value& result);

struct Rearranged {
  const Value* value;
  Layout layout;
};
/// Follows `value`, which has `layout`, for as long as its only reader merely rearranges it.
Rearranged follow_layout(const Value& value, Layout layout);

struct Scaling {
  const Value* x;
  double factor;
};
/// Reads `node` as a float tensor times a finite, nonzero number that does not add axes.
std::optional<Scaling> scaling_of(const Node& node);

}  // namespace onnx_opt
