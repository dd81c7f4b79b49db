#pragma once

#include "ir/graph.hpp"

namespace onnx_opt::ops {

/// Whether the items of a SplitToSequence lose the axis. By the specification any second input
/// overrides `keepdims`. But PyTorch exports `unbind` with the scalar 1 there, and ONNX Runtime
/// drops the axis then.
inline bool drops_split_axis(const Node& split, bool is_given_one) {
  return split.int_attr("keepdims", 1) == 0 && (!split.input(1) || is_given_one);
}

}  // namespace onnx_opt::ops
