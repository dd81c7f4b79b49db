#include "api/conversion.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "io/references.hpp"
#include "schema/operators.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {

Model converted(const Model& model, int64_t opset) {
  if (has_training_info(model))
    fail("--opset cannot convert the model's training_info. Remove that, or keep the opset");
  // With shapes known, the converter needs fewer nodes to keep an operator's meaning.
  Model analysed = model.clone();
  ShapeAnalysis(analysed).run();
  settle_names(analysed);
  return convert_opset(analysed, opset);
}

void raise_old_broadcasts(Model& model) {
  const auto broadcasts = [](const Node* node) {
    return node->domain.empty() && (node->int_attr("broadcast", 0) != 0 || node->is("PRelu"));
  };
  if (model.opset() < kOldestOpset && std::ranges::any_of(all_nodes(model.graph()), broadcasts))
    model = converted(model, kOldestOpset);
}

}  // namespace onnx_opt
