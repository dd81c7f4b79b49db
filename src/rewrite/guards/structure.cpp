#include "rewrite/guards/structure.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

namespace onnx_opt {
namespace {

using Replacements = std::vector<std::pair<Value*, Value*>>;

bool contradict(const Value& a, const Value& b) {
  if (a.dtype != DType::Undefined && b.dtype != DType::Undefined && a.dtype != b.dtype) return true;
  if (!a.shape || !b.shape) return false;
  return !std::ranges::equal(*a.shape, *b.shape, [](const Dim& x, const Dim& y) {
    return !x.is_constant() || !y.is_constant() || x == y;
  });
}

/// Finds whether a new value would come to depend on itself once all replacements are made.
class CycleFinder {
 public:
  CycleFinder(const Replacements& replacements, const Graph& graph)
      : substitutes_(replacements.begin(), replacements.end()), graph_(graph) {
    for (const auto& [old_value, new_value] : replacements) {
      const Node* producer = old_value->producer();
      const bool is_local = producer && &producer->graph() == &graph;
      earliest_ = std::min(earliest_, is_local ? producer->order() : 0);
    }
  }

  bool reaches(const Value* start, const Value* goal) const {
    std::vector<const Value*> pending{start};
    std::unordered_set<const Value*> seen;
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value == goal) return true;
      if (!value || !seen.insert(value).second) continue;
      if (const auto found = substitutes_.find(value); found != substitutes_.end()) {
        pending.push_back(found->second);
      } else if (const Node* node = value->producer(); node && !runs_before_all(*node)) {
        pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
        std::ranges::copy(node->captures(), std::back_inserter(pending));
      }
    }
    return false;
  }

 private:
  bool runs_before_all(const Node& node) const {
    return node.is_attached() && (&node.graph() != &graph_ || node.order() <= earliest_);
  }

  std::unordered_map<const Value*, const Value*> substitutes_;
  const Graph& graph_;
  int64_t earliest_ = std::numeric_limits<int64_t>::max();
};

}  // namespace

std::vector<const Node*> needed_nodes(const PatchContent& patch) {
  if (patch.nodes.empty()) return {};
  std::unordered_set<const Node*> wanted;
  const auto want = [&](const Value* value) { wanted.insert(value ? value->producer() : nullptr); };
  std::ranges::for_each(patch.replacements | std::views::values, want);
  std::vector<const Node*> needed;
  for (const auto& node : patch.nodes | std::views::reverse) {
    if (!wanted.contains(node.get())) continue;
    needed.push_back(node.get());
    std::ranges::for_each(node->inputs(), want);
    std::ranges::for_each(node->captures(), want);
  }
  std::ranges::reverse(needed);
  return needed;
}

std::optional<Outcome> structure_objection(const PatchContent& patch, const Graph& graph) {
  const CycleFinder cycles(patch.replacements, graph);
  for (const auto& [old_value, new_value] : patch.replacements) {
    if (contradict(*old_value, *new_value))
      return decline("other-shape", "the new '{}' has another type or shape", old_value->name);
    if (cycles.reaches(new_value, old_value))
      return decline("cycle", "the new '{}' would depend on itself", old_value->name);
  }
  return std::nullopt;
}

std::optional<Outcome> target_objection(const PatchContent& patch, const Target& target) {
  for (const Node* node : needed_nodes(patch)) {
    const std::optional<Objection> objection = target.objection(*node);
    // A copy may be as unwelcome as the node that the model came with.
    const auto came_so = [&](const auto& copy) {
      return copy.first == node && target.objection(*copy.second);
    };
    if (objection && std::ranges::none_of(patch.copies, came_so))
      return decline(objection->code, "{}", objection->reason).advise(objection->advice);
  }
  return std::nullopt;
}

}  // namespace onnx_opt
