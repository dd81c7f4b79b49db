#include "patterns/simplify/families.hpp"

#include "patterns/rules.hpp"

namespace onnx_opt {

Rules simplification_rules() {
  Rules rules;
  add_no_op_rules(rules);
  add_cast_rules(rules);
  add_elementwise_rules(rules);
  add_logic_rules(rules);
  add_broadcast_rules(rules);
  add_slice_rules(rules);
  add_sequence_rules(rules);
  add_axis_rules(rules);
  add_layer_rules(rules);
  add_einsum_rules(rules);
  return rules;
}

}  // namespace onnx_opt
