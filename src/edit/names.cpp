#include "edit/names.hpp"

#include <algorithm>
#include <map>

namespace onnx_opt {

std::vector<const Value*> named_tensors(const Model& model) {
  const Graph& graph = model.graph();
  std::vector<const Value*> tensors;
  for (const Port& port : graph.inputs()) tensors.push_back(port.value);
  for (const Node* node : graph.nodes()) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(tensors), std::identity());
  }
  std::ranges::copy(graph.constants(), std::back_inserter(tensors));
  return tensors;
}

const Value& find_tensor(const Model& model, const std::string& name) {
  std::vector<std::string> known;
  for (const Value* tensor : named_tensors(model)) {
    if (tensor->name == name) return *tensor;
    known.push_back(tensor->name);
  }
  for (const Node* node : all_nodes(model.graph())) {
    const auto has_name = [&](const Value* result) { return result && result->name == name; };
    if (const Node* owner = node->graph().owner();
        owner && std::ranges::any_of(node->outputs(), has_name)) {
      fail("'{}' exists only inside the {} '{}'", name, owner->op, owner->label());
    }
    if (node->name == name && node->output()) {
      fail("'{}' is a node. Its result is the tensor '{}'", name, node->output()->name);
    }
  }
  throw UnknownName("tensor", name, std::move(known));
}

size_t find_port(std::span<const Port> ports, std::string_view kind, const std::string& name) {
  std::vector<std::string> known;
  for (const Port& port : ports) {
    if (port.name == name) return known.size();
    known.push_back(port.name);
  }
  throw UnknownName(kind, name, std::move(known));
}

void rename_ports(Model& model, std::span<const Renaming> renamings) {
  Graph& graph = model.graph();
  std::vector<Port*> ports;
  std::vector<std::string> known;
  for (const std::span<Port> side : {graph.inputs(), graph.outputs()}) {
    for (Port& port : side) known.push_back(ports.emplace_back(&port)->name);
  }
  std::map<std::string, std::string> new_names;
  for (const auto& [from, to] : renamings) {
    if (std::ranges::count(known, from) == 0) throw UnknownName("input or output", from, known);
    if (to.empty()) fail("the new name of '{}' is empty", from);
    if (new_names.emplace(from, to).first->second != to) fail("'{}' is given two names", from);
  }
  std::map<std::string, std::string> old_names;
  for (Port* port : ports) {
    const auto found = new_names.find(port->name);
    const std::string name = found == new_names.end() ? port->name : found->second;
    const std::string& holder = old_names.emplace(name, port->name).first->second;
    if (holder != port->name) fail("'{}' and '{}' would both be '{}'", holder, port->name, name);
    port->name = name;
    model.scope().reserve_name(name);
  }
  settle_names(model);
}

}  // namespace onnx_opt
