#include "rewrite/rewriter.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "schema/operators.hpp"
#include "shape/analysis.hpp"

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

std::optional<Outcome> objection(const Replacements& replacements, const Graph& graph) {
  const CycleFinder cycles(replacements, graph);
  for (const auto& [old_value, new_value] : replacements) {
    if (contradict(*old_value, *new_value))
      return decline("other-shape", "the new '{}' has another type or shape", old_value->name);
    if (cycles.reaches(new_value, old_value))
      return decline("cycle", "the new '{}' would depend on itself", old_value->name);
  }
  return std::nullopt;
}

/// A copy may be as unwelcome as the node that the model came with.
std::optional<Outcome> target_objection(const PatchContent& patch, const Target& target) {
  for (const auto& node : patch.nodes) {
    const std::optional<Objection> objection = target.objection(*node);
    const auto is_its_original = [&](const auto& copy) {
      return copy.first == node.get() && target.objection(*copy.second);
    };
    if (objection && std::ranges::none_of(patch.copies, is_its_original))
      return decline(objection->code, "{}", objection->reason).advise(objection->advice);
  }
  return std::nullopt;
}

/// A value that the patch made takes the name of the one it replaces, and what was proved of it.
void inherit(const Value& old_value, Value& heir) {
  heir.name = old_value.name;
  if (heir.constant) return;
  if (old_value.dtype != DType::Undefined) heir.dtype = old_value.dtype;
  if (old_value.shape && !(heir.shape && constants_of(*heir.shape))) heir.shape = old_value.shape;
  if (!heir.elements) heir.elements = old_value.elements;
  Node& producer = *heir.producer();
  if (const Node* old = old_value.producer(); old && producer.name.empty()) {
    producer.name = old->name;
    producer.extras = old->extras;
  }
}

bool is_dead(const Node& node) {
  const auto is_used = [](const Value* value) { return value && value->is_used(); };
  // An unknown operator may have effects beyond its results.
  return node.is_attached() && std::ranges::none_of(node.outputs(), is_used) &&
         is_known_operator(node);
}

NodeRecord record_of(const Node& node) {
  NodeRecord record{.op = node.op};
  for (const Value* input : node.inputs()) {
    if (input && !input->constant) record.inputs.push_back(input->name);
  }
  for (const Value* output : node.outputs()) {
    if (output) record.outputs.push_back(output->name);
  }
  return record;
}

AppliedRewrite entry_for(const RewriteName& name, const Node& root, const std::string& result) {
  return {.pass = std::string(name.pass),
          .rule = std::string(name.rule),
          .kind = std::string(name.rule),
          .is_fusion = name.is_fusion,
          .node = root.label(),
          .key = text("{}@{}", name.rule, result)};
}

}  // namespace

Rewriter::Rewriter(Model& model, ShapeAnalysis& shapes, Target target, int64_t spare_bytes,
                   const RewriteControl& control, Journal& journal)
    : model_(model),
      shapes_(shapes),
      target_(target),
      spare_bytes_(spare_bytes),
      control_(control),
      left_out_(control.left_out.begin(), control.left_out.end()),
      journal_(journal) {}

bool Rewriter::is_stopped() const {
  return control_.stop_after && patches_committed() >= *control_.stop_after;
}

Outcome Rewriter::attempt(const RewriteName& name, const Node& root,
                          const std::function<Outcome(Patch&)>& fill) {
  if (is_stopped()) return no_match();
  Patch patch(root, shapes_, target_, std::max<int64_t>(spare_bytes_, 0),
              new_nodes_.contains(&root));
  Outcome outcome = fill(patch);
  return outcome.kind == Outcome::Kind::Rewritten ? commit(name, patch) : outcome;
}

Outcome Rewriter::commit(const RewriteName& name, Patch& patch) {
  const Replacements& replacements = patch.content().replacements;
  if (std::ranges::none_of(replacements, [](const auto& pair) { return pair.first->is_used(); }))
    return no_match();
  AppliedRewrite entry = entry_for(name, patch.root(), replacements.front().first->name);
  if (!patch.content().kind.empty()) entry.kind = patch.content().kind;
  if (left_out_.contains(entry.key))
    return decline("rolled-back", "this rewrite failed verification");
  if (auto outcome = objection(replacements, patch.root().graph())) return *outcome;
  if (auto outcome = target_objection(patch.content(), target_)) return *outcome;

  last_change_ = {};
  std::vector<Value*> maybe_dead;
  attach_staged(patch, maybe_dead);
  std::unordered_set<const Value*> unnamed(maybe_dead.begin(), maybe_dead.end());
  for (const auto& [old_value, new_value] : replacements) {
    if (unnamed.erase(new_value) > 0) inherit(*old_value, *new_value);
    for (const Use& use : old_value->uses()) last_change_.rewired.push_back(use.node);
    Graph::replace_uses(*old_value, *new_value);
    maybe_dead.push_back(old_value);
    entry.results.push_back(old_value->name);
  }
  for (const auto& [size, reason] : patch.content().positive_sizes)
    shapes_.assume_positive(size, reason);
  for (const std::string& sentence : patch.content().assumptions)
    add_assumption(journal_, sentence);
  record(std::move(entry), remove_dead(std::move(maybe_dead)));
  return {.kind = Outcome::Kind::Rewritten};
}

void Rewriter::attach_staged(Patch& patch, std::vector<Value*>& maybe_dead) {
  Graph& graph = patch.root().graph();
  for (auto& constant : patch.content().constants) {
    spare_bytes_ -= std::ssize(constant->constant.bytes());
    maybe_dead.push_back(graph.attach(std::move(constant)));
  }
  for (auto& staged : patch.content().nodes) {
    Node* node = graph.attach(std::move(staged), patch.root().order());
    last_change_.added.push_back(node);
    new_nodes_.insert(node);
    maybe_dead.insert(maybe_dead.end(), node->outputs().begin(), node->outputs().end());
  }
}

void Rewriter::remove_if_dead(const RewriteName& name, Node& node) {
  if (is_stopped() || !is_dead(node)) return;
  AppliedRewrite entry = entry_for(name, node, node.label());
  if (left_out_.contains(entry.key)) return;
  last_change_ = {};
  Removal removal = remove_dead({node.outputs().begin(), node.outputs().end()});
  if (!removal.nodes.empty()) record(std::move(entry), std::move(removal));
}

Rewriter::Removal Rewriter::remove_dead(std::vector<Value*> candidates) {
  Removal removal;
  while (!candidates.empty()) {
    Value* value = candidates.back();
    candidates.pop_back();
    if (!value || value->is_used()) continue;
    if (value->constant) removal.constants.push_back(value);
    Node* node = value->producer();
    if (!node || !is_dead(*node)) continue;
    candidates.insert(candidates.end(), node->inputs().begin(), node->inputs().end());
    std::ranges::copy(node->captures(), std::back_inserter(candidates));
    for (const Graph* subgraph : node->subgraphs())
      std::ranges::copy(subgraph->constants(), std::back_inserter(candidates));
    node->graph().remove(*node);
    removal.nodes.push_back(node);
  }
  return removal;
}

void Rewriter::record(AppliedRewrite entry, Removal removal) {
  // Nodes that a rule built but did not use were neither added nor removed.
  std::vector<Node*>& added = last_change_.added;
  const std::unordered_set<const Node*> staged(added.begin(), added.end());
  std::erase_if(removal.nodes, [&](const Node* node) { return staged.contains(node); });
  std::erase_if(added, [](const Node* node) { return !node->is_attached(); });
  // A node is removed after all of its readers.
  std::ranges::reverse(removal.nodes);

  entry.number = patches_committed() + 1;
  for (const Node* node : removal.nodes) entry.removed.push_back(record_of(*node));
  for (const Node* node : added) entry.added.push_back(record_of(*node));
  journal_.applied.push_back(std::move(entry));
  if (control_.observer) {
    const std::vector<const Node*> gone(removal.nodes.begin(), removal.nodes.end());
    const std::vector<const Node*> made(added.begin(), added.end());
    control_.observer(journal_.applied.back(), gone, made);
  }
  // Dead weights are freed at once, so that old and new ones are never all held together.
  for (Value* value : removal.constants)
    spare_bytes_ += std::ssize(std::exchange(value->constant, {}).bytes());
}

void add_assumption(Journal& journal, const std::string& sentence) {
  if (std::ranges::count(journal.assumptions, sentence) == 0)
    journal.assumptions.push_back(sentence);
}

bool is_live(const Node& node) {
  for (const Node* holder = &node; holder; holder = holder->graph().owner()) {
    if (!holder->is_attached()) return false;
  }
  return true;
}

}  // namespace onnx_opt
