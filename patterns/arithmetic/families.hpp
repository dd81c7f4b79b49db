#pragma once

// The families that make up arithmetic_rules(), one for each file of this folder.

#include "rewrite/rule.hpp"

namespace onnx_opt {

void add_selection_rules(Rules& rules);
void add_upsampling_rules(Rules& rules);
void add_linear_rules(Rules& rules);

}  // namespace onnx_opt
