#include "diff/custom_nodes.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <vector>

#include "base/error.hpp"
#include "exec/session.hpp"

namespace onnx_opt {
namespace {

struct Namesakes {
  std::vector<const Node*> in_a;
  std::vector<Node*> in_b;
};

/// Subgraphs cannot be compared without running them, and are reported as unchecked.
std::string attribute_difference(const Node& a, const Node& b) {
  for (const auto& [own, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const Attribute& attribute : own->attributes) {
      const Attribute* counterpart = other->find_attribute(attribute.name);
      if (counterpart && (*counterpart == attribute || own->graph_attr(attribute.name))) continue;
      return text("{} '{}' differs in its attribute '{}'", a.full_op(), a.label(), attribute.name);
    }
  }
  return "";
}

/// Frees the names that the custom nodes' results are about to take.
void rename_others(Model& b, const std::unordered_set<std::string>& taken) {
  for (const Node* node : b.graph().nodes()) {
    for (Value* result : node->outputs()) {
      if (result && taken.contains(result->name)) result->name = b.scope().fresh_name(result->name);
    }
  }
}

}  // namespace

std::string pair_custom_nodes(const Model& a, Model& b) {
  std::map<std::string, Namesakes> by_operator;
  std::unordered_set<std::string> taken;
  for (const Node* node : a.graph().nodes()) {
    if (can_execute(*node)) continue;
    by_operator[node->full_op()].in_a.push_back(node);
    for (const Value* result : node->outputs()) {
      if (result) taken.insert(result->name);
    }
  }
  for (Node* node : b.graph().nodes()) {
    if (!can_execute(*node)) by_operator[node->full_op()].in_b.push_back(node);
  }
  // Equal names tell counterparts better than order does, which rewriting may change.
  for (auto& [op, nodes] : by_operator) {
    if (nodes.in_a.size() != nodes.in_b.size()) {
      fail<Unsupported>("{} cannot be executed, and the first model has {} of it, the second {}",
                        op, nodes.in_a.size(), nodes.in_b.size());
    }
    Namesakes sorted = nodes;
    std::ranges::stable_sort(sorted.in_a, {}, &Node::label);
    std::ranges::stable_sort(sorted.in_b, {}, &Node::label);
    if (std::ranges::equal(sorted.in_a, sorted.in_b, {}, &Node::label, &Node::label))
      nodes = sorted;
  }

  rename_others(b, taken);
  std::string difference;
  for (const auto& [op, nodes] : by_operator) {
    for (size_t index = 0; index < nodes.in_a.size(); ++index) {
      const Node& model = *nodes.in_a[index];
      Node& node = *nodes.in_b[index];
      if (difference.empty()) difference = attribute_difference(model, node);
      node.name = model.label();
      for (size_t result = 0; result < node.outputs().size(); ++result) {
        if (!node.output(result) || !model.output(result)) continue;
        node.output(result)->name = model.output(result)->name;
      }
    }
  }
  return difference;
}

}  // namespace onnx_opt
