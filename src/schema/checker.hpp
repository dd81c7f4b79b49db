#pragma once

#include <optional>
#include <string>

#include "ir/model.hpp"

namespace onnx_opt {

/// Throws Error if a known operator lacks a required input, output or attribute, has too many, or
/// has an attribute of the wrong type. No runtime loads such a model, and the layers above rely on
/// this check: call it after read_model().
void require_well_formed(const Model& model);

/// Whether a local function that is left in the model has a node of `op`, at any depth.
bool functions_use(const Model& model, const std::string& op);

/// What onnx.checker would object to in the written model, if anything. `full` adds strict shape
/// inference. The model's names must be settled. Weights are neither copied nor read.
std::optional<std::string> checker_objection(const Model& model, bool full = false);

}  // namespace onnx_opt
