#include "rewrite/emit_control.hpp"

#include <algorithm>
#include <memory>
#include <unordered_set>
#include <vector>

#include "ir/cloner.hpp"
#include "ir/model.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

std::shared_ptr<Graph> make_subgraph(const Patch& patch, std::string_view name) {
  auto graph = std::make_shared<Graph>(patch.root().graph().scope());
  graph->name = name;
  return graph;
}

Port port_of(const Patch& patch, DType type) {
  const Node& root = patch.root();
  return {.name = root.graph().scope().fresh_name(root.output()->name + "__port"), .dtype = type};
}

/// The staged nodes from `first` on that are computed from one of `data`.
std::vector<const Node*> dependent_nodes(Patch& patch, size_t first, const Inputs& data) {
  std::unordered_set<const Value*> dependent(data.begin(), data.end());
  const auto is_dependent = [&](const Value* value) { return value && dependent.contains(value); };
  std::vector<const Node*> nodes;
  for (const auto& node : std::span(patch.content().nodes).subspan(first)) {
    if (std::ranges::none_of(node->inputs(), is_dependent) &&
        std::ranges::none_of(node->captures(), is_dependent))
      continue;
    if (const std::optional<Objection> objection = patch.target().objection(*node))
      throw Declined(decline(objection->code, "{}", objection->reason).advise(objection->advice));
    dependent.insert(node->outputs().begin(), node->outputs().end());
    nodes.push_back(node.get());
  }
  return nodes;
}

/// Fills `graph` with those of the nodes that `emit` stages which are computed from `data`.
void fill(Patch& patch, Graph& graph, const Inputs& data, const std::function<Inputs()>& emit) {
  PatchContent& content = patch.content();
  const size_t first = content.nodes.size();
  const Inputs results = emit();
  const std::vector<const Node*> nodes = dependent_nodes(patch, first, data);

  Cloner cloner([](const Value& outer) { return const_cast<Value*>(&outer); });
  for (const Node* node : nodes) cloner.copy_node(*node, graph);
  for (const Value* result : results) {
    Port port = port_of(patch, result->dtype);
    port.value = cloner.find(result);
    graph.add_output(std::move(port));
  }
  // A subgraph unlinks itself from the values it reads, so readers must go first.
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    std::erase_if(content.copies, [&](const auto& copy) { return copy.first == *node; });
    std::erase_if(content.nodes, [&](const auto& staged) { return staged.get() == *node; });
  }
}

}  // namespace

const Value* emit_if(Patch& patch, const Value* condition, const Inputs& data,
                     const Branch& when_true, const Branch& when_false) {
  Attributes branches;
  for (const Branch* branch : {&when_true, &when_false}) {
    std::shared_ptr<Graph> graph = make_subgraph(patch, branch->name);
    fill(patch, *graph, data, [&] { return Inputs{branch->emit()}; });
    branches.push_back({branch == &when_true ? "then_branch" : "else_branch", std::move(graph)});
  }
  return patch.add("If", {condition}, std::move(branches));
}

Inputs emit_loop(Patch& patch, const Value* count, const Inputs& state,
                 const std::function<Inputs(const Inputs&)>& step) {
  const std::shared_ptr<Graph> body = make_subgraph(patch, "step");
  for (const DType type : {DType::Int64, DType::Bool}) {
    Port scalar = port_of(patch, type);
    scalar.axes.emplace();
    body->add_input(std::move(scalar))->shape.emplace();
  }
  Inputs current;
  for (const Value* initial : state) {
    Value* input = body->add_input(port_of(patch, initial->dtype));
    input->shape = initial->shape;
    current.push_back(input);
  }
  fill(patch, *body, current, [&] {
    Inputs next = step(current);
    next.insert(next.begin(), body->inputs()[1].value);
    return next;
  });

  Inputs inputs{count, nullptr};
  inputs.insert(inputs.end(), state.begin(), state.end());
  const Node& loop = patch.add_node("Loop", inputs, {{"body", body}}, state.size());
  return {loop.outputs().begin(), loop.outputs().end()};
}

const Value* emit_scan(Patch& patch, const Value* items,
                       const std::function<const Value*(const Value*)>& step) {
  const std::shared_ptr<Graph> body = make_subgraph(patch, "item");
  Value* item = body->add_input(port_of(patch, items->dtype));
  if (items->shape) item->shape.emplace(items->shape->begin() + 1, items->shape->end());
  fill(patch, *body, {item}, [&] { return Inputs{step(item)}; });
  return patch.add("Scan", {items}, {{"body", body}, {"num_scan_inputs", int64_t{1}}});
}

// What was proved of a size holds for the runs that succeed, so only a number counts here. Shape
// analysis looks through neither Pow nor Sign, and so cannot prove the Gather needless.
const Value* emit_refusing_empty(Patch& patch, const Value* x, Dims sizes, std::string_view form) {
  constexpr int64_t kIntegerPowOpset = 12;
  std::erase_if(sizes, [](const Dim& size) { return size.is_constant(); });
  if (sizes.empty() || patch.target().allows(form)) return x;
  const Value* least = emit_sizes(patch, sizes);
  if (sizes.size() > 1) least = patch.add("ReduceMin", {least});
  // Zero to the power of 0 is 1, which is no index of a single element.
  const Value* is_empty = patch.opset() >= kIntegerPowOpset
                              ? patch.add("Pow", {patch.ints({0}), least})
                              : patch.add("Sub", {patch.ints({1}), patch.add("Sign", {least})});
  const Value* zero = patch.add("Gather", {patch.constant(Tensor::zeros(x->dtype, {1})), is_empty});
  return patch.add("Add", {x, zero});
}

}  // namespace onnx_opt
