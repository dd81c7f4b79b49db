#include "api/conversion.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "io/references.hpp"
#include "passes/pipeline.hpp"
#include "patterns/rules.hpp"
#include "schema/operators.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {

namespace {

/// What the target already objected to is not the conversion's doing.
void refuse_new_objections(const Model& before, const Model& after, const Target& target) {
  std::set<std::pair<std::string, std::string>> known;
  for (const Node* node : all_nodes(before.graph())) {
    if (const auto objection = target.objection(*node)) known.emplace(node->op, objection->code);
  }
  for (const Node* node : all_nodes(after.graph())) {
    const std::optional<Objection> objection = target.objection(*node);
    if (!objection || known.contains({node->op, objection->code})) continue;
    fail("cannot convert {} node '{}' from opset {} to {}: {}", node->op, node->label(),
         before.opset(), after.opset(), objection->reason);
  }
}

}  // namespace

Model converted(const Model& model, int64_t opset, const Target& target) {
  if (has_training_info(model))
    fail("--opset cannot convert the model's training_info. Remove that, or keep the opset");
  // With shapes known, the converter needs fewer nodes to keep an operator's meaning.
  Model analysed = model.clone();
  ShapeAnalysis(analysed).run();
  settle_names(analysed);
  Model result = convert_opset(analysed, opset);
  // From this opset on, ONNX Runtime has another kernel for AveragePool, with a fault of its own.
  constexpr int64_t kNewerPools = 19;
  if (model.opset() < kNewerPools && opset >= kNewerPools)
    run_pipeline(result,
                 {.target = target, .only = {"custom"}, .extra_rules = converted_pool_rules()});
  refuse_new_objections(analysed, result, target);
  return result;
}

void raise_old_broadcasts(Model& model) {
  const auto broadcasts = [](const Node* node) {
    return node->domain.empty() && (node->int_attr("broadcast", 0) != 0 || node->is("PRelu"));
  };
  if (model.opset() < kOldestOpset && std::ranges::any_of(all_nodes(model.graph()), broadcasts))
    model = converted(model, kOldestOpset, Target::Onnx);
}

}  // namespace onnx_opt
