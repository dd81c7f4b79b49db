#include <algorithm>
#include <unordered_set>

#include "ir/model.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kNotLinked = static_cast<size_t>(-1);

bool has_full_op(const Node& node, std::string_view full_op) {
  if (node.domain.empty()) return full_op == node.op;
  return full_op.size() == node.domain.size() + 1 + node.op.size() &&
         full_op.starts_with(node.domain) && full_op.ends_with(node.op);
}

template <class T, class Fallback>
T attribute_or(const Node& node, std::string_view name, Fallback&& fallback) {
  const T* found = node.attribute<T>(name);
  return found ? *found : T(std::forward<Fallback>(fallback));
}

bool is_inside(const Graph& graph, const Node& holder) {
  for (const Node* owner = graph.owner(); owner; owner = owner->graph().owner()) {
    if (owner == &holder) return true;
  }
  return false;
}

}  // namespace

int64_t Node::opset() const { return graph_->scope().opset(domain); }

std::string Node::full_op() const { return domain.empty() ? op : domain + "." + op; }

bool Node::is(std::string_view full_ops) const {
  for (size_t start = 0; start <= full_ops.size();) {
    const size_t end = std::min(full_ops.find('|', start), full_ops.size());
    if (has_full_op(*this, full_ops.substr(start, end - start))) return true;
    start = end + 1;
  }
  return false;
}

const std::string& Node::label() const {
  if (!name.empty()) return name;
  return owned_outputs_.empty() ? op : owned_outputs_.front()->name;
}

const Attribute* Node::find_attribute(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

int64_t Node::int_attr(std::string_view attribute, int64_t fallback) const {
  return attribute_or<int64_t>(*this, attribute, fallback);
}

float Node::float_attr(std::string_view attribute, float fallback) const {
  return attribute_or<float>(*this, attribute, fallback);
}

std::string Node::string_attr(std::string_view attribute, std::string_view fallback) const {
  return attribute_or<std::string>(*this, attribute, fallback);
}

Ints Node::ints_attr(std::string_view attribute, Ints fallback) const {
  return attribute_or<Ints>(*this, attribute, std::move(fallback));
}

Graph* Node::graph_attr(std::string_view attribute) const {
  return attribute_or<std::shared_ptr<Graph>>(*this, attribute, nullptr).get();
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<Graph>>(&attribute.content))
      graphs.push_back(graph->get());
  }
  return graphs;
}

std::vector<Value*> Node::captures() const {
  std::vector<Value*> captured;
  std::vector<Graph*> pending = subgraphs();
  if (pending.empty()) return captured;

  std::unordered_set<const Value*> seen;
  const auto note = [&](Value* value) {
    if (value && !is_inside(value->graph(), *this) && seen.insert(value).second)
      captured.push_back(value);
  };
  for (size_t next = 0; next < pending.size(); ++next) {
    const Graph& graph = *pending[next];
    for (const Node* node : graph.nodes()) {
      std::ranges::for_each(node->inputs(), note);
      std::ranges::copy(node->subgraphs(), std::back_inserter(pending));
    }
    for (const Port& port : graph.outputs()) note(port.value);
  }
  return captured;
}

void Node::set_input(size_t index, Value* value) {
  if (index >= inputs_.size()) inputs_.resize(index + 1);
  unlink_input(index);
  inputs_[index] = value;
  if (attached_) link_input(index);
}

void Node::link_input(size_t index) {
  Value* value = inputs_[index];
  if (!value) return;
  use_slots_.resize(inputs_.size(), kNotLinked);
  use_slots_[index] = value->uses_.size();
  value->uses_.push_back({this, index});
}

void Node::unlink_input(size_t index) {
  if (index >= use_slots_.size() || use_slots_[index] == kNotLinked) return;
  std::vector<Use>& uses = inputs_[index]->uses_;
  const Use last = uses.back();
  uses[use_slots_[index]] = last;
  last.node->use_slots_[last.index] = use_slots_[index];
  uses.pop_back();
  use_slots_[index] = kNotLinked;
}

}  // namespace onnx_opt
