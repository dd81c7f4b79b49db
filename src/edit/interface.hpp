#pragma once

// Changes which tensors are a model's inputs and outputs. Each function throws Error if the request
// makes no sense for the model.

#include <span>
#include <string>

#include "ir/model.hpp"

namespace onnx_opt {

/// The model with these inputs turned into constants. Each tensor must fit its input.
Model with_constant_inputs(const Model& model, const NamedTensors& constants);

/// The part of the model that computes `to` from `from`, with derived types and shapes. An empty
/// `to` keeps the outputs, and an empty `from` keeps the inputs that those need.
Model cut_model(const Model& model, std::span<const std::string> from,
                std::span<const std::string> to);

/// Makes an output of shape [..., positions, features] hold its last position alone.
void keep_last_token(Model& model, const std::string& output);

}  // namespace onnx_opt
