#pragma once

#include "ir/model.hpp"

namespace onnx_opt {

/// Whether the node is a standard operator that libonnx knows at the model's opset, or a
/// com.microsoft operator that this program knows.
bool is_known_operator(const Node& node);

/// Whether the node is known, subgraphs included, and its results depend on its inputs alone.
/// Only such nodes may be folded or merged.
bool is_deterministic(const Node& node);

/// The model at another version of the standard domain, sharing its weights. Throws Error if an
/// operator has no equivalent there.
Model convert_opset(const Model& model, int64_t version);

}  // namespace onnx_opt
