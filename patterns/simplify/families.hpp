#pragma once

// The families that make up simplification_rules(), one for each file of this folder.

#include "rewrite/rule.hpp"

namespace onnx_opt {

void add_no_op_rules(Rules& rules);
void add_cast_rules(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_logic_rules(Rules& rules);
void add_broadcast_rules(Rules& rules);
void add_slice_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_axis_rules(Rules& rules);
void add_layer_rules(Rules& rules);
void add_einsum_rules(Rules& rules);

}  // namespace onnx_opt
