#pragma once

#include <memory>
#include <string>

#include "ir/model.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

/// The rule that replaces whatever looks like the body `from` with the body `to`. They have as many
/// inputs and outputs as each other, and the last node of `from` depends on all its others.
Rule function_rule(std::string name, std::shared_ptr<const Model> from,
                   std::shared_ptr<const Model> to);

}  // namespace onnx_opt
