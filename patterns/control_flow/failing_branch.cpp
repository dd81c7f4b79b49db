// TorchScript exports `squeeze(axis)` of a dynamic axis as an If whose branches differ in rank, and
// every later question about that rank as another If. Mostly the model can only go on with one of
// the two ranks. That branch is then taken on every input on which the model runs at all.

#include <algorithm>
#include <unordered_map>

#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

/// The rank that a node needs of its first input, or -1.
int64_t needed_rank(const Node& node) {
  if (has_trait(node, Trait::Recurrent)) return 3;
  if (has_trait(node, Trait::Convolves)) return node.input(ops::weights_input(node))->rank();
  if (node.is("Gemm")) return 2;
  return node.is("Transpose") && node.find_attribute("perm") ? std::ssize(node.ints_attr("perm"))
                                                             : -1;
}

/// Follows what one branch of an If implies for ranks, and for the conditions that ask about them.
class Supposition {
 public:
  /// Whether some node after `choice` fails once that has taken `branch`.
  bool fails_after(const Node& choice, const Graph& branch) {
    adopt_results(choice, branch);
    return std::ranges::any_of(choice.graph().nodes(), [&](const Node* node) {
      return node->order() > choice.order() && fails_at(*node);
    });
  }

 private:
  int64_t rank(const Value* value) const {
    const auto found = ranks_.find(value);
    return found == ranks_.end() ? value->rank() : found->second;
  }

  std::optional<int64_t> number(const Value* value) const {
    if (const auto found = numbers_.find(value); found != numbers_.end()) return found->second;
    const auto known = known_ints(value);
    return known && known->size() == 1 ? std::optional(known->front()) : std::nullopt;
  }

  void adopt_results(const Node& choice, const Graph& branch) {
    for (size_t index = 0; index < branch.outputs().size(); ++index) {
      if (choice.output(index)) ranks_[choice.output(index)] = rank(branch.outputs()[index].value);
    }
  }

  bool fails_in_branch(const Node& choice) {
    const auto condition = number(choice.input(0));
    const Graph* branch =
        condition ? choice.graph_attr(*condition ? "then_branch" : "else_branch") : nullptr;
    if (!branch) return false;
    if (std::ranges::any_of(branch->nodes(), [&](const Node* node) { return fails_at(*node); }))
      return true;
    adopt_results(choice, *branch);
    return false;
  }

  bool fails_at(const Node& node) {
    if (!node.input(0) || !node.output()) return false;
    if (node.is("If")) return fails_in_branch(node);
    if (const auto result = number_from(node)) numbers_[node.output()] = *result;
    const int64_t given = rank(node.input(0));
    if (!ranks_.contains(node.input(0)) || given < 0) return false;
    if (const int64_t result = rank_from(node, given); result >= 0) ranks_[node.output()] = result;
    // ONNX Runtime reads a vector as one row.
    if (node.is("Gemm") && given == 1) return false;
    return needed_rank(node) >= 0 && needed_rank(node) != given;
  }

  static int64_t rank_from(const Node& node, int64_t given) {
    if (has_trait(node, Trait::KeepsShape)) return given;
    const auto axes = node.is("Squeeze|Unsqueeze") ? ints_operand(node, "axes", 1) : std::nullopt;
    if (!axes || axes->empty()) return -1;
    return node.is("Squeeze") ? given - std::ssize(*axes) : given + std::ssize(*axes);
  }

  std::optional<int64_t> number_from(const Node& node) const {
    if (node.is("Size")) {
      const Node* shape = produced_by(node.input(0), "Shape");
      const int64_t length = shape && shape->attributes.empty() ? rank(shape->input(0)) : -1;
      return length < 0 ? std::nullopt : std::optional(length);
    }
    const auto first = numbers_.contains(node.input(0)) ? number(node.input(0)) : std::nullopt;
    if (!first) return std::nullopt;
    if (node.is("Not")) return *first == 0;
    if (node.is("Cast") && node.output()->dtype == DType::Bool) return *first != 0;
    const auto second = node.is("Equal") ? number(node.input(1)) : std::nullopt;
    return second ? std::optional<int64_t>(first == second) : std::nullopt;
  }

  std::unordered_map<const Value*, int64_t> ranks_;
  std::unordered_map<const Value*, int64_t> numbers_;
};

Outcome drop_failing_branch(const Node& choice, Patch& patch) {
  const std::vector<Graph*> branches = choice.subgraphs();
  if (branches.size() != 2 || choice.outputs().size() != 1 || !choice.output() ||
      choice.output()->shape) {
    return no_match();
  }
  for (const size_t side : {0, 1}) {
    if (Supposition().fails_after(choice, *branches[side])) {
      return patch.replace(choice.output(), patch.inline_graph(*branches[1 - side], {}).at(0));
    }
  }
  return decline("both-may-run", "the nodes after it are not proven to need one rank");
}

}  // namespace

Rules control_flow_rules() {
  return {{"failing-branch",
           "Replaces an If with one branch when the other gives a rank on which a later node fails",
           op("If"), drop_failing_branch, kExact}};
}

}  // namespace onnx_opt
