#include "verify/region.hpp"

#include <algorithm>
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
    const Node* node = value->producer();
    if (region.fed.contains(value) || !node || !needed.insert(node).second) continue;
    if (const auto stand_in = region.replaced.find(value); stand_in != region.replaced.end()) {
      pending.push_back(node->input(stand_in->second.operand));
    } else {
      for (const Value* operand : operands_of(*node)) pending.push_back(operand);
    }
  }
  return needed;
}

/// Returns whether the node has any.
bool add_stand_ins(const Node& node, const Region& region, Cloner& cloner) {
  bool has_any = false;
  for (const Value* result : node.outputs()) {
    const auto stand_in = region.replaced.find(result);
    if (stand_in == region.replaced.end()) continue;
    Value* operand = cloner.find(node.input(stand_in->second.operand));
    cloner.map(*result, *add_stand_in(stand_in->second, operand, result->name));
    has_any = true;
  }
  return has_any;
}

}  // namespace

Model empty_like(const Model& model) {
  Model empty;
  empty.ir_version = model.ir_version;
  empty.scope().opsets = model.scope().opsets;
  empty.graph().name = "region";
  return empty;
}

Model extract_region(const Model& model, const Region& region) {
  Model part = empty_like(model);
  Graph& graph = part.graph();
  std::unordered_map<std::string, Value*> inputs;
  for (const Port& port : region.inputs) inputs[port.name] = graph.add_input(port);

  Cloner cloner([&](const Value& value) -> Value* {
    if (const auto input = region.fed.find(&value); input != region.fed.end()) {
      return inputs.at(input->second);
    }
    return graph.add_constant(value.name, value.constant);
  });
  const std::unordered_set<const Node*> needed = needed_nodes(region);
  for (const Node* node : model.graph().nodes()) {
    if (needed.contains(node) && !add_stand_ins(*node, region, cloner)) {
      cloner.copy_node(*node, graph);
    }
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

Cone cone_of(const std::vector<const Value*>& results,
             const std::function<bool(const Value&)>& stops_at) {
  Cone cone;
  std::unordered_set<const Value*> seen_values;
  std::unordered_set<const Node*> seen_nodes;
  std::vector<const Value*> pending = results;
  while (!pending.empty()) {
    const Value* next = pending.back();
    pending.pop_back();
    if (next->constant || !seen_values.insert(next).second) continue;
    if (!next->producer() || (std::ranges::count(results, next) == 0 && stops_at(*next))) {
      cone.boundary.push_back(next);
    } else if (seen_nodes.insert(next->producer()).second) {
      cone.nodes.push_back(next->producer());
      for (const Value* operand : operands_of(*next->producer())) pending.push_back(operand);
    }
  }
  return cone;
}

Region region_fed_by(const Cone& cone, const NamedTensors& feeds) {
  Region region;
  for (const auto& [name, tensor] : feeds) region.inputs.push_back(port_for(name, tensor));
  for (const Value* value : cone.boundary) region.fed[value] = value->name;
  return region;
}

Port port_for(std::string name, const Tensor& tensor) {
  std::vector<DeclaredAxis> axes;
  for (const int64_t size : tensor.dims()) axes.push_back({.size = size});
  return {.name = std::move(name), .dtype = tensor.dtype(), .axes = std::move(axes)};
}

}  // namespace onnx_opt
