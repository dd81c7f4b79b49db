#include "rewrite/rewriter.hpp"

#include <algorithm>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "base/invalid_operand.hpp"
#include "rewrite/guards/cost.hpp"
#include "rewrite/guards/structure.hpp"
#include "schema/operators.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

/// A value that the patch made takes the name of the one it replaces, and what was proved of it.
void inherit(const Value& old_value, Value& heir) {
  heir.name = old_value.name;
  if (heir.constant) return;
  if (old_value.dtype != DType::Undefined) heir.dtype = old_value.dtype;
  if (old_value.shape && !(heir.shape && constants_of(*heir.shape))) heir.shape = old_value.shape;
  if (!heir.elements) heir.elements = old_value.elements;
  Node& producer = *heir.producer();
  const Node* old = old_value.producer();
  if (!old) return;
  if (producer.extras.empty()) producer.extras = old->extras;
  // Only a node that is about to go can give its name away.
  if (producer.op == old->op && old->outputs().size() == 1 && producer.name.empty())
    producer.name = old->name;
}

bool is_dead(const Node& node, const Node* replaced = nullptr) {
  const auto is_used = [](const Value* value) { return value && value->is_used(); };
  // An unknown operator may have effects beyond its results, unless a rule stands in for it.
  return node.is_attached() && std::ranges::none_of(node.outputs(), is_used) &&
         (is_known_operator(node) || &node == replaced);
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

std::string key_of(const RewriteName& name, const std::string& result) {
  return text("{}@{}", name.rule, result);
}

AppliedRewrite entry_for(const RewriteName& name, const Node& root, const std::string& result) {
  return {.pass = std::string(name.pass),
          .rule = std::string(name.rule),
          .kind = std::string(name.rule),
          .is_fusion = name.is_fusion,
          .node = root.label(),
          .key = key_of(name, result)};
}

}  // namespace

Rewriter::Rewriter(Model& model, ShapeAnalysis& shapes, PatchLimits limits,
                   const RewriteControl& control, Journal& journal)
    : model_(model),
      shapes_(shapes),
      limits_(limits),
      ties_(model.graph()),
      node_names_(model.graph()),
      control_(control),
      left_out_(control.left_out.begin(), control.left_out.end()),
      journal_(journal) {}

void Rewriter::analyse() {
  ties_.forget();
  model_.graph().tidy();
  shapes_.run();
}

bool Rewriter::is_stopped() const {
  return control_.stop_after && patches_committed() >= *control_.stop_after;
}

Outcome Rewriter::attempt(const RewriteName& name, const Node& root,
                          const std::function<Outcome(Patch&)>& fill) {
  if (is_stopped()) return no_match();
  Patch patch(root, shapes_, limits_.target, std::max<int64_t>(limits_.spare_bytes, 0),
              new_nodes_.contains(&root));
  try {
    Outcome outcome = fill(patch);
    if (outcome.kind != Outcome::Kind::Rewritten) return outcome;
    if (auto refusal = objection(name, patch)) return *refusal;
  } catch (const Declined& declined) {
    return declined.outcome();
  } catch (const InvalidOperand& error) {
    return decline("invalid-operand", "{}", error.what());
  } catch (const Unsupported& error) {
    return decline("unsupported", "{}", error.what());
  } catch (const Error& error) {
    fail<std::logic_error>("the rule {0} failed at '{1}': {2}. --skip {0} leaves it out", name.rule,
                           root.label(), error.what());
  }
  commit(name, patch);
  return {.kind = Outcome::Kind::Rewritten};
}

std::optional<Outcome> Rewriter::objection(const RewriteName& name, Patch& patch) {
  const PatchContent& content = patch.content();
  const auto& replacements = content.replacements;
  if (std::ranges::none_of(replacements, [](const auto& pair) { return pair.first->is_used(); }))
    return no_match();
  if (!left_out_.empty() && left_out_.contains(key_of(name, replacements.front().first->name)))
    return decline("rolled-back", "this rewrite failed verification");
  if (auto outcome = structure_objection(content, patch.root().graph())) return outcome;
  if (auto outcome = target_objection(content, limits_.target)) return outcome;
  if (name.numerics == kRegroups && !content.keeps_bits) {
    if (auto outcome = ties_.objection(content, name.is_fusion)) return outcome;
  }
  if (auto outcome = cost_objection(content)) return outcome;
  return limits_.range_objection(content);
}

void Rewriter::commit(const RewriteName& name, Patch& patch) {
  const PatchContent& content = patch.content();
  const auto& replacements = content.replacements;
  AppliedRewrite entry = entry_for(name, patch.root(), replacements.front().first->name);
  if (!content.kind.empty()) entry.kind = content.kind;
  ties_.follow(content);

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
  name_new_nodes(patch);
  for (const std::string& sentence : content.assumptions) add_assumption(journal_, sentence);
  record(std::move(entry), remove_dead(std::move(maybe_dead), &patch.root()));
}

void Rewriter::attach_staged(Patch& patch, std::vector<Value*>& maybe_dead) {
  Graph& graph = patch.root().graph();
  for (auto& constant : patch.content().constants) {
    limits_.spare_bytes -= std::ssize(constant->constant.bytes());
    maybe_dead.push_back(graph.attach(std::move(constant)));
  }
  for (auto& staged : patch.content().nodes) {
    Node* node = graph.attach(std::move(staged), patch.root().order());
    last_change_.added.push_back(node);
    if (!patch.content().computes_weights_on_loading) new_nodes_.insert(node);
    maybe_dead.insert(maybe_dead.end(), node->outputs().begin(), node->outputs().end());
  }
}

void Rewriter::name_new_nodes(Patch& patch) {
  const std::unordered_map<const Node*, const Node*> originals(patch.content().copies.begin(),
                                                               patch.content().copies.end());
  for (Node* node : last_change_.added) {
    const auto original = originals.find(node);
    const Node& origin = original == originals.end() ? patch.root() : *original->second;
    if (node->name.empty()) node->name = node_names_.name_after(origin, *node);
    for (const Graph* subgraph : node->subgraphs()) {
      for (Node* inner : all_nodes(*subgraph)) {
        if (inner->name.empty()) inner->name = node_names_.name_after(origin, *inner);
      }
    }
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

Rewriter::Removal Rewriter::remove_dead(std::vector<Value*> candidates, const Node* replaced) {
  Removal removal;
  while (!candidates.empty()) {
    Value* value = candidates.back();
    candidates.pop_back();
    if (!value || value->is_used()) continue;
    if (value->constant) removal.constants.push_back(value);
    Node* node = value->producer();
    if (!node || !is_dead(*node, replaced)) continue;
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
    limits_.spare_bytes += std::ssize(std::exchange(value->constant, {}).bytes());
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
