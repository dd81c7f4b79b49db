#pragma once

#include <string>

#include "ir/model.hpp"

namespace onnx_opt {

/// Pairs the nodes of two main graphs that the executor cannot run, by operator and order, and
/// gives those of `b`, with their results, the names that they have in `a`. Returns how a pair's
/// attributes differ, if any do. Throws Unsupported if a node has no counterpart.
std::string pair_custom_nodes(const Model& a, Model& b);

}  // namespace onnx_opt
