#pragma once

// The families that make up norm_and_activation_rules().

#include "rewrite/rule.hpp"

namespace onnx_opt {

void add_norm_rules(Rules& rules);
void add_activation_rules(Rules& rules);

}  // namespace onnx_opt
