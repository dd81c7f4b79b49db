#include "ir/graph.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "ir/model.hpp"

namespace onnx_opt {
namespace {

// The gap between neighbouring nodes' orders. Patches fit in it without moving other nodes.
constexpr int64_t kOrderStep = 4096;

void append_nodes(const Graph& graph, std::vector<Node*>& nodes) {
  for (Node* node : graph.nodes()) {
    nodes.push_back(node);
    for (const Graph* subgraph : node->subgraphs()) append_nodes(*subgraph, nodes);
  }
}

/// The nodes of `node`'s graph that must run after it.
std::vector<Node*> successors(const Node& node) {
  std::vector<Node*> readers;
  for (const Value* value : node.outputs()) {
    if (!value) continue;
    for (const Use& use : value->uses()) {
      if (Node* reader = enclosing_node(*use.node, node.graph())) readers.push_back(reader);
    }
    // A subgraph may return an outer value without any node reading it.
    const auto ports = node.graph().outputs();
    if (!value->is_output() || std::ranges::count(ports, value, &Port::value) > 0) continue;
    for (Node* holder : node.graph().nodes()) {
      if (std::ranges::count(holder->captures(), value) > 0) readers.push_back(holder);
    }
  }
  return readers;
}

}  // namespace

Graph::~Graph() { unlink_all(); }

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> attached;
  attached.reserve(nodes_.size());
  for (const auto& node : nodes_) {
    if (node->attached_) attached.push_back(node.get());
  }
  if (!std::ranges::is_sorted(attached, {}, &Node::order_))
    std::ranges::stable_sort(attached, {}, &Node::order_);
  return attached;
}

std::vector<Value*> Graph::constants() const {
  std::vector<Value*> values;
  values.reserve(constants_.size());
  for (const auto& value : constants_) {
    if (value->constant) values.push_back(value.get());
  }
  return values;
}

Value* Graph::add_input(Port port) {
  Value* value = input_values_.emplace_back(std::make_unique<Value>()).get();
  value->graph_ = this;
  value->name = port.name;
  value->dtype = port.dtype;
  scope_->reserve_name(port.name);
  port.value = value;
  inputs_.push_back(std::move(port));
  return value;
}

void Graph::add_output(Port port) {
  Value* value = std::exchange(port.value, nullptr);
  scope_->reserve_name(port.name);
  outputs_.push_back(std::move(port));
  set_output(outputs_.size() - 1, value);
}

void Graph::set_output(size_t index, Value* value) {
  if (Value* old = std::exchange(outputs_.at(index).value, value)) --old->times_returned_;
  if (!value) return;
  ++value->times_returned_;
  if (owner_ && value->graph_ != this) order_after(*value, *owner_);
}

Value* Graph::add_constant(std::string value_name, Tensor tensor) {
  return attach(make_constant(std::move(value_name), std::move(tensor)));
}

Node* Graph::add_node(std::string_view full_op, std::vector<Value*> inputs,
                      std::span<const std::string> output_names, Attributes attributes) {
  return attach(make_node(full_op, std::move(inputs), output_names, std::move(attributes)));
}

std::unique_ptr<Value> Graph::make_constant(std::string value_name, Tensor tensor) {
  auto value = std::make_unique<Value>();
  value->graph_ = this;
  value->name = std::move(value_name);
  value->dtype = tensor.dtype();
  value->shape = Dims(tensor.dims().begin(), tensor.dims().end());
  value->constant = std::move(tensor);
  return value;
}

std::unique_ptr<Node> Graph::make_node(std::string_view full_op, std::vector<Value*> inputs,
                                       std::span<const std::string> output_names,
                                       Attributes attributes) {
  auto node = std::make_unique<Node>();
  const size_t dot = full_op.rfind('.');
  if (dot != std::string_view::npos) node->domain = full_op.substr(0, dot);
  node->op = full_op.substr(dot + 1);
  node->graph_ = this;
  node->inputs_ = std::move(inputs);
  node->attributes = std::move(attributes);
  for (Graph* subgraph : node->subgraphs()) subgraph->owner_ = node.get();

  node->outputs_.resize(output_names.size());
  for (size_t index = 0; index < output_names.size(); ++index) {
    if (output_names[index].empty()) continue;
    Value* value = node->owned_outputs_.emplace_back(std::make_unique<Value>()).get();
    value->name = output_names[index];
    value->graph_ = this;
    value->producer_ = node.get();
    value->output_index_ = index;
    node->outputs_[index] = value;
  }
  return node;
}

Value* Graph::attach(std::unique_ptr<Value> constant) {
  scope_->reserve_name(constant->name);
  return constants_.emplace_back(std::move(constant)).get();
}

Node* Graph::attach(std::unique_ptr<Node> node, std::optional<int64_t> earliest) {
  Node& added = *nodes_.emplace_back(std::move(node));
  added.attached_ = true;
  added.order_ = earliest.value_or(last_order_ + kOrderStep);
  last_order_ = std::max(last_order_, added.order_);
  for (Graph* subgraph : added.subgraphs()) subgraph->owner_ = &added;
  for (const auto& output : added.owned_outputs_) scope_->reserve_name(output->name);
  for (size_t index = 0; index < added.inputs_.size(); ++index) {
    added.link_input(index);
    if (added.inputs_[index]) order_after(*added.inputs_[index], added);
  }
  for (const Value* captured : added.captures()) order_after(*captured, added);
  return &added;
}

void Graph::replace_uses(Value& from, Value& to) {
  if (&from == &to) return;
  for (const Use& use : std::vector<Use>(from.uses_)) {
    use.node->set_input(use.index, &to);
    order_after(to, *use.node);
  }
  from.graph_->replace_outputs(from, to);
}

void Graph::replace_outputs(Value& from, Value& to) {
  for (size_t index = 0; from.is_output() && index < outputs_.size(); ++index) {
    if (outputs_[index].value == &from) set_output(index, &to);
  }
  for (size_t index = 0; from.is_output() && index < nodes_.size(); ++index) {
    for (Graph* subgraph : nodes_[index]->subgraphs()) subgraph->replace_outputs(from, to);
  }
}

void Graph::order_after(const Value& value, Node& reader) {
  const Node* producer = value.producer_;
  Node* first = producer ? enclosing_node(reader, *value.graph_) : nullptr;
  if (!first || first->order_ > producer->order_) return;

  // Nodes are moved in their old order, so each moves once, after all that it reads.
  std::multimap<int64_t, Node*> pending{{first->order_, first}};
  std::unordered_set<const Node*> queued{first};
  first->order_ = producer->order_ + 1;
  while (!pending.empty()) {
    const Node* moved = pending.extract(pending.begin()).mapped();
    queued.erase(moved);
    value.graph_->last_order_ = std::max(value.graph_->last_order_, moved->order_);
    for (Node* next : successors(*moved)) {
      if (next->order_ > moved->order_) continue;
      if (queued.insert(next).second) pending.emplace(next->order_, next);
      next->order_ = moved->order_ + 1;
    }
  }
}

void Graph::remove(Node& node) {
  unlink(node);
  node.attached_ = false;
}

void Graph::unlink(Node& node) {
  for (size_t index = 0; index < node.inputs_.size(); ++index) node.unlink_input(index);
  for (Graph* subgraph : node.subgraphs()) subgraph->unlink_all();
}

void Graph::unlink_all() {
  for (const auto& node : nodes_) unlink(*node);
  for (size_t index = 0; index < outputs_.size(); ++index) set_output(index, nullptr);
}

void Graph::tidy() {
  std::erase_if(nodes_, [](const auto& node) { return !node->attached_; });
  const auto order = [](const auto& node) { return node->order_; };
  if (!std::ranges::is_sorted(nodes_, {}, order)) std::ranges::stable_sort(nodes_, {}, order);
  last_order_ = 0;
  for (const auto& node : nodes_) {
    node->order_ = last_order_ += kOrderStep;
    for (Graph* subgraph : node->subgraphs()) subgraph->tidy();
  }
  std::erase_if(constants_, [](const auto& value) { return !value->is_used(); });
}

std::vector<Node*> all_nodes(const Graph& graph) {
  std::vector<Node*> nodes;
  append_nodes(graph, nodes);
  return nodes;
}

Node* enclosing_node(Node& node, const Graph& graph) {
  Node* holder = &node;
  while (holder && &holder->graph() != &graph) holder = holder->graph().owner();
  return holder;
}

bool depends_on(const Value& value, const Node& node) {
  std::vector<const Value*> pending{&value};
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Node* producer = pending.back() ? pending.back()->producer() : nullptr;
    pending.pop_back();
    if (producer == &node) return true;
    if (!producer || !seen.insert(producer).second) continue;
    const bool runs_earlier = producer->is_attached() && &producer->graph() == &node.graph() &&
                              producer->order() <= node.order();
    if (runs_earlier) continue;
    pending.insert(pending.end(), producer->inputs().begin(), producer->inputs().end());
    std::ranges::copy(producer->captures(), std::back_inserter(pending));
  }
  return false;
}

Node* produced_by(const Value* value, std::string_view full_ops) {
  Node* producer = value ? value->producer() : nullptr;
  return producer && producer->is(full_ops) ? producer : nullptr;
}

}  // namespace onnx_opt
