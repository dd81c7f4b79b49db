#include "patterns/arithmetic/families.hpp"

#include "patterns/rules.hpp"

namespace onnx_opt {

Rules arithmetic_rules() {
  Rules rules;
  add_selection_rules(rules);
  add_upsampling_rules(rules);
  add_linear_rules(rules);
  return rules;
}

}  // namespace onnx_opt
