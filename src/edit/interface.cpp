#include "edit/interface.hpp"

#include <algorithm>
#include <unordered_set>

#include "edit/names.hpp"
#include "ir/cloner.hpp"
#include "ir/operands.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

using Values = std::unordered_set<const Value*>;

Model without_graph(const Model& model) {
  Model empty;
  empty.ir_version = model.ir_version;
  empty.extras = model.extras;
  empty.scope().opsets = model.scope().opsets;
  empty.graph().name = model.graph().name;
  empty.graph().extras = model.graph().extras;
  return empty;
}

void copy_outputs(std::span<const Port> outputs, Cloner& cloner, Model& into) {
  for (Port port : outputs) {
    port.value = cloner.find(port.value);
    into.graph().add_output(std::move(port));
  }
  settle_names(into);
}

/// As the model declares the tensor among `declared`, or else as shape analysis found it.
Port port_for(const Value& tensor, std::span<const Port> declared) {
  const auto own = std::ranges::find(declared, tensor.name, &Port::name);
  if (own != declared.end()) return *own;
  if (tensor.dtype == DType::Undefined) fail("'{}' is no tensor of a known type", tensor.name);
  Port port{.name = tensor.name, .value = const_cast<Value*>(&tensor), .dtype = tensor.dtype};
  if (!tensor.shape) return port;
  std::vector<DeclaredAxis>& axes = port.axes.emplace();
  for (const Dim& size : *tensor.shape) {
    axes.push_back({size.constant(), size.is_constant() ? "" : size.to_string()});
  }
  return port;
}

std::vector<Port> ports_for(const Model& model, std::span<const std::string> names,
                            std::span<const Port> declared) {
  std::vector<Port> ports;
  for (const std::string& name : names) {
    if (std::ranges::count(ports, name, &Port::name) > 0) fail("'{}' is named twice", name);
    ports.push_back(port_for(find_tensor(model, name), declared));
  }
  return ports;
}

/// The sizes of a fixed tensor are known without it, so they tie a cut to nothing before it.
bool is_fixed_size(const Value& value) {
  return value.producer() && value.producer()->is("Shape|Size") && known_ints(&value);
}

/// What a cut holds besides its inputs.
struct Part {
  Values values;
  std::unordered_set<const Node*> nodes;
};

Part part_between(const Values& starts, std::span<const Port> outputs) {
  Part part;
  std::vector<const Value*> pending;
  for (const Port& port : outputs) pending.push_back(port.value);
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!value || starts.contains(value) || !part.values.insert(value).second) continue;
    const Node* node = value->producer();
    if (!node || (!starts.empty() && is_fixed_size(*value))) continue;
    if (!part.nodes.insert(node).second) continue;
    pending.insert(pending.end(), node->inputs().begin(), node->inputs().end());
    std::ranges::copy(node->captures(), std::back_inserter(pending));
  }
  return part;
}

/// Adds the model's own inputs that `part` reads, which after --from may only be optional ones.
void add_needed_inputs(const Graph& graph, const Part& part, std::vector<Port>& inputs) {
  const bool are_chosen = !inputs.empty();
  std::vector<std::string> missing;
  for (const Port& port : graph.inputs()) {
    if (!part.values.contains(port.value)) continue;
    if (are_chosen && !port.default_value) missing.push_back(text("'{}'", port.name));
    inputs.push_back(port);
  }
  if (missing.empty()) return;
  fail("the cut still needs the input{} {}. Add {} to --from, or cut at more tensors",
       missing.size() > 1 ? "s" : "", join(missing, ", "), missing.size() > 1 ? "them" : "it");
}

void copy_part(const Graph& graph, const Part& part, const Values& starts, Cloner& cloner,
               Graph& into) {
  for (const Value* constant : graph.constants()) {
    if (part.values.contains(constant)) cloner.copy_constant(*constant, into);
  }
  for (const Node* node : graph.nodes()) {
    if (!part.nodes.contains(node)) {
      if (const Value* size = node->output(); part.values.contains(size)) {
        const Tensor list = Tensor::list(known_ints(size).value());
        cloner.map(*size, *into.add_constant(size->name, size->rank() ? list : list.reshaped({})));
      }
      continue;
    }
    // Of a node's several results, one may have become an input.
    std::vector<std::pair<const Value*, Value*>> inputs;
    for (const Value* result : node->outputs()) {
      if (starts.contains(result)) inputs.emplace_back(result, cloner.find(result));
    }
    cloner.copy_node(*node, into);
    for (const auto& [result, input] : inputs) cloner.map(*result, *input);
  }
}

void select_last_position(Graph& graph, size_t output) {
  Port& port = graph.outputs()[output];
  if (port.axes && port.axes->size() >= 2) port.axes->end()[-2] = {.size = 1};
  Value& whole = *port.value;
  // Inside the branches of a merged decoder, the rules can move the selection further up.
  const Node* choice = produced_by(&whole, "If");
  if (choice && &choice->graph() == &graph && whole.uses().empty() &&
      std::ranges::count(graph.outputs(), &whole, &Port::value) == 1 &&
      std::ranges::none_of(graph.nodes(), [&](const Node* node) {
        return std::ranges::count(node->captures(), &whole) > 0;
      })) {
    for (Graph* branch : choice->subgraphs()) select_last_position(*branch, whole.output_index());
    return;
  }
  Scope& scope = graph.scope();
  Value* last = graph.add_constant(scope.fresh_name("last_position"), Tensor::list({-1}));
  const std::string name = scope.fresh_name(port.name);
  const int64_t axis = whole.shape ? whole.rank() - 2 : -2;
  const Node* gather = graph.add_node("Gather", {&whole, last}, {&name, 1}, {{"axis", axis}});
  graph.set_output(output, gather->output());
}

}  // namespace

Model with_constant_inputs(const Model& model, const NamedTensors& constants) {
  const Graph& graph = model.graph();
  Model result = without_graph(model);
  Cloner cloner;
  for (const Port& port : graph.inputs()) {
    const auto given = std::ranges::find(constants, port.name, &NamedTensor::name);
    cloner.map(*port.value, given == constants.end()
                                ? *result.graph().add_input(port)
                                : *result.graph().add_constant(port.name, given->tensor));
  }
  for (const Value* constant : graph.constants()) cloner.copy_constant(*constant, result.graph());
  for (const Node* node : graph.nodes()) cloner.copy_node(*node, result.graph());
  copy_outputs(graph.outputs(), cloner, result);
  return result;
}

Model cut_model(const Model& model, std::span<const std::string> from,
                std::span<const std::string> to) {
  Model analysed = model.clone();
  settle_names(analysed);
  ShapeAnalysis shapes(analysed);
  shapes.run();
  const Graph& graph = analysed.graph();
  std::vector<Port> inputs = ports_for(analysed, from, graph.inputs());
  std::vector<Port> outputs = ports_for(analysed, to, graph.outputs());
  if (to.empty()) outputs.assign(graph.outputs().begin(), graph.outputs().end());

  Values starts;
  for (const Port& port : inputs) starts.insert(port.value);
  const Part part = part_between(starts, outputs);
  add_needed_inputs(graph, part, inputs);

  Model result = without_graph(model);
  Cloner cloner;
  for (const Port& port : inputs) cloner.map(*port.value, *result.graph().add_input(port));
  copy_part(graph, part, starts, cloner, result.graph());
  copy_outputs(outputs, cloner, result);
  return result;
}

void keep_last_token(Model& model, const std::string& output) {
  Graph& graph = model.graph();
  const size_t index = find_port(graph.outputs(), "output", output);
  ShapeAnalysis(model).run();
  const Port& port = graph.outputs()[index];
  const int64_t rank =
      port.value->shape || !port.axes ? port.value->rank() : std::ssize(*port.axes);
  if (rank < 3 || port.value->is_input()) {
    fail("'{}' is not known to be a result of shape [batch, positions, features]", output);
  }
  select_last_position(graph, index);
  settle_names(model);
}

}  // namespace onnx_opt
