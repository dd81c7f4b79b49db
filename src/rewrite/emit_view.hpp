#pragma once

// Turns a Layout back into nodes.

#include <optional>

#include "rewrite/patch.hpp"
#include "shape/view.hpp"

namespace onnx_opt {

/// At most a Reshape, a Transpose and a Reshape: enough for any layout that keeps each element
/// once.
struct LayoutPlan {
  /// The shape that the Transpose reads.
  Dims before;
  /// Empty if the elements stay in order.
  Ints permutation;
  Dims after;

  int nodes = 0;
  /// How many of the Reshapes need a target that is computed at run time.
  int computed_targets = 0;
};

/// The cheapest way from a dense tensor of shape `source` to `layout`, which must hold all of it.
std::optional<LayoutPlan> plan_layout(const Dims& source, const Layout& layout);
const Value* emit_plan(Patch& patch, const Value* source, const LayoutPlan& plan);

// These throw Error if a size cannot be computed where the patch's root is.

/// `x` in the shape `dims`, by Reshape, or by Squeeze or Unsqueeze where that saves arithmetic.
const Value* emit_regrouped(Patch& patch, const Value* x, const Dims& dims);
/// `x` broadcast to `dims`, which may hold 1 where `x` keeps its size.
const Value* emit_expand(Patch& patch, const Value* x, const Dims& dims);
/// The `count` positions of `axis` that begin at `start`.
const Value* emit_window(Patch& patch, const Value* x, int64_t axis, const Dim& start,
                         const Dim& count);
/// The int64 numbers from `start` up to `end`.
const Value* emit_positions(Patch& patch, const Dim& start, const Dim& end);
/// The sizes as a one-dimensional tensor, and one size as a scalar.
const Value* emit_sizes(Patch& patch, const Dims& dims);
const Value* emit_size(Patch& patch, const Dim& dim);
/// `source` under `layout`, which may repeat elements but leaves none out.
const Value* emit_layout(Patch& patch, const Value* source, const Layout& layout);

/// How much emit_layout() would add: 1 for each node, and more for those that move data.
int layout_cost(const Value& source, const Layout& layout);

}  // namespace onnx_opt
