#pragma once

// Adds work that depends on the feed. A branch or a body is written with the patch like any other
// nodes, and then moved into a subgraph.

#include <functional>
#include <string_view>

#include "rewrite/patch.hpp"

namespace onnx_opt {

struct Branch {
  /// Of the subgraph.
  std::string_view name;
  std::function<const Value*()> emit;
};

/// Only the nodes that are computed from one of `data` go into a branch. The others stay outside,
/// where equal ones are shared, so they must be cheap and valid whichever branch is taken.
const Value* emit_if(Patch& patch, const Value* condition, const Inputs& data,
                     const Branch& when_true, const Branch& when_false);

/// What `count` applications of `step` make of `state`. Nodes that are not computed from the state
/// stay outside the loop.
Inputs emit_loop(Patch& patch, const Value* count, const Inputs& state,
                 const std::function<Inputs(const Inputs&)>& step);

/// What `step` makes of each item along the first axis of `items`, stacked. Nodes that are not
/// computed from the item stay outside the loop.
const Value* emit_scan(Patch& patch, const Value* items,
                       const std::function<const Value*(const Value*)>& step);

/// `x`, unless one of `sizes` is 0: then the run ends with an error that its caller can catch. For
/// an operand of fused attention, where a target that does not allow `form` would crash instead.
const Value* emit_refusing_empty(Patch& patch, const Value* x, Dims sizes,
                                 std::string_view form = "empty-attention");

}  // namespace onnx_opt
