#include "patterns/mask/families.hpp"

#include "patterns/rules.hpp"

namespace onnx_opt {

Rules mask_rules() {
  Rules rules;
  add_grid_rules(rules);
  add_triangle_rules(rules);
  add_softmax_rules(rules);
  add_guard_rules(rules);
  return rules;
}

}  // namespace onnx_opt
