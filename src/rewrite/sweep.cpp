#include "rewrite/sweep.hpp"

#include <algorithm>
#include <optional>
#include <queue>
#include <tuple>

#include "schema/operators.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

// Far above what terminating rules need; it only stops two rules that undo each other.
constexpr size_t kMaxPatchesPerNode = 20;
constexpr size_t kMinPatchLimit = 1000;

/// Hands out nodes in running order, each once however often it was pushed. Most nodes are visited
/// only once, so the first visits come from a plain list, and only the others from a heap.
class Worklist {
 public:
  struct Visit {
    Node* node;
    bool inputs_changed;
  };

  explicit Worklist(const Graph& graph) {
    for (Node* node : all_nodes(graph)) first_visits_.push_back(item_for(*node));
    std::ranges::reverse(first_visits_);
  }

  size_t first_visits_left() const { return first_visits_.size(); }

  void push(Node& node, bool inputs_changed) {
    const auto [entry, is_new] = pushed_.try_emplace(&node, inputs_changed);
    entry->second |= inputs_changed;
    if (is_new) heap_.push(item_for(node));
  }

  std::optional<Visit> pop() {
    while (!heap_.empty() && (first_visits_.empty() || heap_.top() < first_visits_.back())) {
      Node* node = std::get<Node*>(heap_.top());
      heap_.pop();
      // Otherwise its first visit has served this push too.
      if (const auto entry = pushed_.extract(node)) return Visit{node, entry.mapped()};
    }
    if (first_visits_.empty()) return std::nullopt;
    Node* node = std::get<Node*>(first_visits_.back());
    first_visits_.pop_back();
    const auto entry = pushed_.extract(node);
    return Visit{node, entry && entry.mapped()};
  }

 private:
  using Item = std::tuple<int64_t, size_t, Node*>;

  Item item_for(Node& node) {
    const Node* outermost = &node;
    while (outermost->graph().owner()) outermost = outermost->graph().owner();
    return {outermost->order(), items_made_++, &node};
  }

  /// The next one is last.
  std::vector<Item> first_visits_;
  std::priority_queue<Item, std::vector<Item>, std::greater<>> heap_;
  std::unordered_map<const Node*, bool> pushed_;
  size_t items_made_ = 0;
};

class Sweep {
 public:
  Sweep(const RuleSet& rules, Rewriter& rewriter)
      : rules_(rules), rewriter_(rewriter), worklist_(rewriter.model().graph()) {}

  SweepResult run() {
    const size_t limit = rewriter_.patches_committed() + kMinPatchLimit +
                         kMaxPatchesPerNode * worklist_.first_visits_left();
    while (!rewriter_.is_stopped() && rewriter_.patches_committed() < limit) {
      const std::optional<Worklist::Visit> next = worklist_.pop();
      if (!next) break;
      visit(*next);
    }
    rewriter_.forget_new_nodes();
    return {.converged = rewriter_.patches_committed() < limit, .missed = collect_misses()};
  }

 private:
  void visit(const Worklist::Visit& visit) {
    Node& node = *visit.node;
    const bool is_known = is_known_operator(node);
    if (!is_live(node) || (!is_known && node.domain.empty())) return;
    const ShapeAnalysis::Inside inside(rewriter_.shapes(), node.graph());
    if (visit.inputs_changed && rewriter_.shapes().infer(node)) push_readers(node);
    misses_.erase(&node);
    for (const size_t index : rules_.candidates(node)) {
      // A custom operator is for the rules that name it.
      if (!is_known && rules_[index].rule.pattern.root_operators().empty()) continue;
      if (!try_rule(rules_[index], node)) continue;
      for (Node* added : rewriter_.last_change().added) worklist_.push(*added, false);
      for (Node* rewired : rewriter_.last_change().rewired) worklist_.push(*rewired, true);
      worklist_.push(node, false);
      return;
    }
  }

  void push_readers(const Node& node) {
    for (const Value* output : node.outputs()) {
      if (!output) continue;
      for (const Use& use : output->uses()) worklist_.push(*use.node, true);
    }
  }

  bool try_rule(const RuleSet::Entry& entry, const Node& node) {
    const Rule& rule = entry.rule;
    Outcome first_decline;
    const bool rewritten = for_each_match(rule.pattern, node, [&](const Match& match) {
      Outcome outcome =
          rewriter_.attempt({entry.pass, rule.name, rule.is_fusion, rule.numerics}, node,
                            [&](Patch& patch) { return rule.rewrite(match, patch); });
      if (outcome.kind == Outcome::Kind::Rewritten) return true;
      if (first_decline.kind == Outcome::Kind::NoMatch) first_decline = std::move(outcome);
      return false;
    });
    if (!rewritten && first_decline.kind == Outcome::Kind::Declined) {
      misses_[&node].push_back({rule.name, rule.is_fusion, node.label(), node.op,
                                first_decline.code, first_decline.reason, first_decline.advice});
    }
    return rewritten;
  }

  std::vector<MissedRewrite> collect_misses() {
    std::vector<MissedRewrite> missed;
    if (misses_.empty()) return missed;
    for (const Node* node : all_nodes(rewriter_.model().graph())) {
      if (const auto found = misses_.find(node); found != misses_.end())
        std::ranges::move(found->second, std::back_inserter(missed));
    }
    return missed;
  }

  const RuleSet& rules_;
  Rewriter& rewriter_;
  Worklist worklist_;
  std::unordered_map<const Node*, std::vector<MissedRewrite>> misses_;
};

}  // namespace

void RuleSet::add(const std::string& pass, const Rule& rule) {
  const size_t index = entries_.size();
  entries_.push_back({pass, rule});
  const std::vector<std::string> operators = rule.pattern.root_operators();
  for (const std::string& full_op : operators) {
    std::vector<size_t>& indices =
        by_operator_.try_emplace(full_op, for_any_operator_).first->second;
    if (indices.empty() || indices.back() != index) indices.push_back(index);
  }
  if (!operators.empty()) return;
  for_any_operator_.push_back(index);
  for (auto& [full_op, indices] : by_operator_) indices.push_back(index);
}

const std::vector<size_t>& RuleSet::candidates(const Node& node) const {
  const auto found = by_operator_.find(node.full_op());
  return found == by_operator_.end() ? for_any_operator_ : found->second;
}

SweepResult sweep(const RuleSet& rules, Rewriter& rewriter) { return Sweep(rules, rewriter).run(); }

}  // namespace onnx_opt
