#include "ir/cloner.hpp"

#include "base/error.hpp"
#include "ir/model.hpp"

namespace onnx_opt {
namespace {

void copy_facts(const Value& from, Value& to) {
  to.dtype = from.dtype;
  to.shape = from.shape;
  to.elements = from.elements;
}

}  // namespace

Value* Cloner::find(const Value* original) {
  if (!original) return nullptr;
  if (const auto found = copies_.find(original); found != copies_.end()) return found->second;
  if (!resolve_outer_) fail<std::logic_error>("'{}' is read before it is copied", original->name);
  Value* copy = resolve_outer_(*original);
  copies_[original] = copy;
  return copy;
}

Value* Cloner::copy_constant(const Value& constant, Graph& into) {
  Value* copy = into.add_constant(constant.name, constant.constant);
  map(constant, *copy);
  return copy;
}

Node* Cloner::copy_node(const Node& node, Graph& into) {
  std::vector<Value*> inputs;
  for (const Value* input : node.inputs()) inputs.push_back(find(input));
  std::vector<std::string> names;
  for (const Value* output : node.outputs()) names.push_back(output ? output->name : "");

  Node* copy = into.add_node("", std::move(inputs), names, copy_attributes(node, into.scope()));
  copy->op = node.op;
  copy->domain = node.domain;
  copy->name = node.name;
  copy->extras = node.extras;
  for (size_t index = 0; index < names.size(); ++index) {
    if (!copy->output(index)) continue;
    copy_facts(*node.output(index), *copy->output(index));
    map(*node.output(index), *copy->output(index));
  }
  return copy;
}

void Cloner::copy_graph(const Graph& graph, Graph& into) {
  into.name = graph.name;
  into.extras = graph.extras;
  for (const Port& port : graph.inputs()) {
    Value* copy = into.add_input(port);
    copy_facts(*port.value, *copy);
    map(*port.value, *copy);
  }
  for (const Value* constant : graph.constants()) copy_constant(*constant, into);
  for (const Node* node : graph.nodes()) copy_node(*node, into);
  for (Port port : graph.outputs()) {
    port.value = find(port.value);
    into.add_output(std::move(port));
  }
}

Attributes Cloner::copy_attributes(const Node& node, Scope& scope) {
  Attributes attributes = node.attributes;
  for (Attribute& attribute : attributes) {
    auto* subgraph = std::get_if<std::shared_ptr<Graph>>(&attribute.content);
    if (!subgraph) continue;
    auto copy = std::make_shared<Graph>(scope);
    copy_graph(**subgraph, *copy);
    *subgraph = std::move(copy);
  }
  return attributes;
}

}  // namespace onnx_opt
