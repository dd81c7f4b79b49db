#pragma once

#include <optional>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// The nodes of the patch that its new values need, in running order. A rule may build others.
std::vector<const Node*> needed_nodes(const PatchContent& patch);

/// Objects to a new value of another type or shape, or one that would depend on itself.
std::optional<Outcome> structure_objection(const PatchContent& patch, const Graph& graph);
/// Objects to a node that the target does not take.
std::optional<Outcome> target_objection(const PatchContent& patch, const Target& target);

}  // namespace onnx_opt
