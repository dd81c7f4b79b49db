#include "verify/region.hpp"

#include <unordered_set>

#include "ir/cloner.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

std::unordered_set<const Node*> needed_nodes(const Region& region) {
  std::unordered_set<const Node*> needed;
  std::vector<const Value*> pending;
  for (const auto& [name, value] : region.outputs) pending.push_back(value);
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (region.fed.contains(value)) continue;
    if (const auto other = region.replaced.find(value); other != region.replaced.end()) {
      pending.push_back(other->second);
    } else if (value->producer() && needed.insert(value->producer()).second) {
      for (const Value* operand : operands_of(*value->producer())) pending.push_back(operand);
    }
  }
  return needed;
}

}  // namespace

Model extract_region(const Model& model, const Region& region) {
  Model part;
  part.ir_version = model.ir_version;
  part.scope().opsets = model.scope().opsets;
  Graph& graph = part.graph();
  graph.name = "region";
  std::unordered_map<std::string, Value*> inputs;
  for (const Port& port : region.inputs) inputs[port.name] = graph.add_input(port);

  Cloner cloner([&](const Value& value) -> Value* {
    if (const auto input = region.fed.find(&value); input != region.fed.end()) {
      return inputs.at(input->second);
    }
    if (const auto other = region.replaced.find(&value); other != region.replaced.end()) {
      return cloner.find(other->second);
    }
    return graph.add_constant(value.name, value.constant);
  });
  const std::unordered_set<const Node*> needed = needed_nodes(region);
  for (const Node* node : model.graph().nodes()) {
    if (needed.contains(node)) cloner.copy_node(*node, graph);
  }
  for (const auto& [name, value] : region.outputs) {
    graph.add_output({.name = name, .value = cloner.find(value)});
  }
  // What was proved of the whole model may not hold for a part with other inputs.
  for (const Node* node : all_nodes(graph)) {
    for (Value* result : node->outputs()) {
      if (!result) continue;
      result->shape.reset();
      result->elements.reset();
    }
  }
  return part;
}

Cone cone_of(const Value& value, const std::function<bool(const Value&)>& stops_at) {
  Cone cone;
  std::unordered_set<const Value*> seen_values;
  std::unordered_set<const Node*> seen_nodes;
  std::vector<const Value*> pending = {&value};
  while (!pending.empty()) {
    const Value* next = pending.back();
    pending.pop_back();
    if (next->constant || !seen_values.insert(next).second) continue;
    if (!next->producer() || (next != &value && stops_at(*next))) {
      cone.boundary.push_back(next);
    } else if (seen_nodes.insert(next->producer()).second) {
      cone.nodes.push_back(next->producer());
      for (const Value* operand : operands_of(*next->producer())) pending.push_back(operand);
    }
  }
  return cone;
}

Port port_for(std::string name, const Tensor& tensor) {
  std::vector<DeclaredAxis> axes;
  for (const int64_t size : tensor.dims()) axes.push_back({.size = size});
  return {.name = std::move(name), .dtype = tensor.dtype(), .axes = std::move(axes)};
}

}  // namespace onnx_opt
