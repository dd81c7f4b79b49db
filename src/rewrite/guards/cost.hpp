#pragma once

#include <optional>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// Objects to a patch that would leave the graph with more work than it has, as when the old nodes
/// stay for other readers, or a large tensor is copied to suit the new ones.
std::optional<Outcome> cost_objection(const PatchContent& patch);

}  // namespace onnx_opt
