#include "ops/reduction.hpp"

#include <algorithm>

#include "ops/traits.hpp"

#include "base/invalid_operand.hpp"

namespace onnx_opt::ops {

bool Reduction::reduces(int64_t axis) const { return std::ranges::binary_search(axes, axis); }

Reduction read_reduction(const Operands& in) {
  const Node& node = in.node();
  const int64_t rank = in.rank(0);
  const auto listed =
      has_trait(node, Trait::FindsExtremum) ? Ints{node.int_attr("axis", 0)} : in.ints("axes", 1);
  if (!listed) fail<InvalidOperand>("the axes are computed at run time");

  std::vector<bool> reduced(rank, listed->empty() && !node.int_attr("noop_with_empty_axes", 0));
  for (const int64_t axis : *listed) reduced[axis_in(axis, rank)] = true;
  Reduction reduction{.keeps_dims = node.int_attr("keepdims", 1) != 0};
  for (int64_t axis = has_trait(node, Trait::PoolsGlobally) ? 2 : 0; axis < rank; ++axis) {
    if (reduced[axis]) reduction.axes.push_back(axis);
  }
  return reduction;
}

AxisSpan read_normalized_axes(const Operands& in) {
  const Node& node = in.node();
  const int64_t rank = in.rank(0);
  const bool is_norm = has_trait(node, Trait::NormalizesRows);
  // Before opset 13, Softmax normalizes over everything from `axis` onward.
  const bool is_old = !is_norm && node.opset() < 13;
  const int64_t axis = axis_in(node.int_attr("axis", is_old ? 1 : -1), rank);
  return {axis, is_norm || is_old ? rank : axis + 1};
}

}  // namespace onnx_opt::ops
