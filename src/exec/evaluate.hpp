#pragma once

#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// Runs one node on `inputs` (an empty Tensor for an omitted one), for constant folding. Throws
/// Unsupported if there is no kernel, and Error if the inputs are invalid or a result would take
/// more than `max_bytes`. Results may share the bytes of inputs.
std::vector<Tensor> evaluate(const Node& node, std::span<const Tensor> inputs, size_t max_bytes);

}  // namespace onnx_opt
