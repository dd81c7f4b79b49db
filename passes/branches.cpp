#include "passes/branches.hpp"

#include <algorithm>

#include "ir/operands.hpp"
#include "schema/inference.hpp"

namespace onnx_opt {
namespace {

const Graph* branch_of(const Node& node, bool condition) {
  const Graph* branch = node.graph_attr(condition ? "then_branch" : "else_branch");
  return branch && branch->outputs().size() == node.outputs().size() ? branch : nullptr;
}

Outcome replace_with_branch(const Node& node, bool condition, Patch& patch) {
  const Graph* branch = branch_of(node, condition);
  if (!branch) return no_match();
  const Inputs results = patch.inline_graph(*branch, {});
  Outcome outcome;
  for (const Value* output : node.outputs()) {
    if (output) outcome = patch.replace(output, results[output->output_index()]);
  }
  return outcome;
}

Outcome inline_if(const Node& node, Patch& patch) {
  const std::optional<Ints> known = known_ints(node.input(0));
  if (!known || known->size() != 1) return no_match();
  return replace_with_branch(node, known->front() != 0, patch);
}

/// A node of `graph` that fails on the shapes that its inputs are proved to have.
const Node* unfit_node(const Graph* graph) {
  if (!graph) return nullptr;
  for (const Node* node : graph->nodes()) {
    if (rejects_shapes(*node)) return node;
    // A Scan runs its body at least once. An If or a Loop is for the rules below.
    const Node* inner = node->is("Scan") ? unfit_node(node->graph_attr("body")) : nullptr;
    if (inner) return inner;
  }
  return nullptr;
}

void assume_never_run(const Node& unfit, Patch& patch) {
  patch.assume(text("the {} '{}' never runs: its inputs have shapes that it does not accept",
                    unfit.op, unfit.label()));
}

Outcome drop_unfit_branch(const Node& node, Patch& patch) {
  for (const bool condition : {true, false}) {
    const Node* unfit = unfit_node(branch_of(node, condition));
    if (!unfit) continue;
    assume_never_run(*unfit, patch);
    return replace_with_branch(node, !condition, patch);
  }
  return no_match();
}

/// What a loop collects of `port` in no trip. As in the executor, the sizes are the declared ones,
/// and open ones are 0.
const Value* nothing_collected(const Port& port, Patch& patch) {
  const DType type = port.dtype != DType::Undefined ? port.dtype : port.value->dtype;
  if (!is_plain_number(type))
    throw Declined(decline("scan-output", "'{}' has no known type", port.name));
  Ints dims{0};
  for (const DeclaredAxis& axis : port.axes.value_or(std::vector<DeclaredAxis>()))
    dims.push_back(std::max<int64_t>(axis.size.value_or(0), 0));
  return patch.constant(Tensor::zeros(type, dims));
}

/// With no trip, the carried values stay what they were.
Outcome drop_unfit_loop(const Node& loop, Patch& patch) {
  constexpr size_t kFirstCarried = 2;
  const Node* unfit = unfit_node(loop.graph_attr("body"));
  if (!unfit) return no_match();
  assume_never_run(*unfit, patch);
  Outcome outcome;
  for (const Value* output : loop.outputs()) {
    if (!output || !output->is_used()) continue;
    const Value* initial = loop.input(kFirstCarried + output->output_index());
    // The body returns its condition first.
    const Port& port = loop.graph_attr("body")->outputs()[1 + output->output_index()];
    outcome = patch.replace(output, initial ? initial : nothing_collected(port, patch));
  }
  return outcome;
}

}  // namespace

Rule inline_known_if() {
  return {"inline-if", "Replaces an If whose condition is known with the branch it takes", op("If"),
          inline_if, kExact};
}

Rules unfit_subgraph_rules() {
  const std::string summary = "Removes a branch or loop body that cannot run at the proven shapes";
  return {{"unfit-subgraph", summary, op("If"), drop_unfit_branch, kExact},
          {"unfit-subgraph", summary, op("Loop"), drop_unfit_loop, kExact}};
}

}  // namespace onnx_opt
