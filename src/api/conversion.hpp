#pragma once

#include "ir/model.hpp"
#include "target/target.hpp"

namespace onnx_opt {

/// The model at another opset. Throws Error if a node has no equal form there that `target` runs.
Model converted(const Model& model, int64_t opset, const Target& target);

/// Before opset 7 an operand could be laid along any axis of another. Such a model is raised to
/// opset 7, so that shapes, rules and kernels need to know only one way to broadcast.
void raise_old_broadcasts(Model& model);

}  // namespace onnx_opt
