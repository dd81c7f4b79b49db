#pragma once

// Two fields that are only passed through refer to tensors by name: a model's `training_info`, and
// a graph's `quantization_annotation`.

#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

bool has_training_info(const Model& model);

/// Shields from rewrites what `training_info` needs: the weights that it updates become inputs with
/// a default, and the values that it reads become outputs. write_model() leaves those ports out.
void add_training_ports(Model& model);

/// Gives annotations their parameters back from `original`, since no node keeps those alive, and
/// removes whatever describes a tensor that `model` no longer has. Returns warnings of the
/// removals.
std::vector<std::string> settle_references(Model& model, const Model& original);

}  // namespace onnx_opt
