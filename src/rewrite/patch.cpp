#include "rewrite/patch.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "ir/cloner.hpp"
#include "ir/model.hpp"
#include "schema/element_types.hpp"
#include "schema/operators.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

// Separates the name of the value being rewritten from what a patch appends to it.
constexpr std::string_view kNameSeparator = "__";

// Rules see the graph as const; the patch hands its values back to the engine, which owns them.
Value* writable(const Value* value) { return const_cast<Value*>(value); }

std::vector<Value*> writable(const Inputs& inputs) {
  std::vector<Value*> values;
  for (const Value* input : inputs) values.push_back(writable(input));
  while (!values.empty() && !values.back()) values.pop_back();
  return values;
}

/// Whether no number has lost more than its last place in the floating-point `tensor`.
bool holds(const Tensor& tensor, std::span<const double> numbers) {
  const DType type = tensor.dtype();
  const double last_place = type == DType::BFloat16  ? 0x1p-7
                            : type == DType::Float16 ? 0x1p-10
                                                     : 0x1p-23;
  for (size_t index = 0; index < numbers.size(); ++index) {
    const double error = std::abs(tensor.double_at(static_cast<int64_t>(index)) - numbers[index]);
    if (error > last_place * std::abs(numbers[index])) return false;
  }
  return true;
}

}  // namespace

Patch::Patch(const Node& root, ShapeAnalysis& shapes, const Target& target, int64_t spare_bytes,
             bool root_is_new)
    : root_(&root),
      shapes_(&shapes),
      target_(&target),
      spare_bytes_(spare_bytes),
      root_is_new_(root_is_new) {}

// A staged subgraph unlinks itself from the values it reads, so readers must go first.
Patch::~Patch() {
  while (!content_.nodes.empty()) content_.nodes.pop_back();
}

int64_t Patch::opset() const { return root_->graph().scope().opset(); }

// Names derive from the root's, so they stay the same when a rewrite elsewhere is left out.
std::string Patch::fresh_name(std::string_view what) const {
  const std::string& root_name = root_->output() ? root_->output()->name : root_->label();
  const std::string stem = root_name.substr(0, root_name.find(kNameSeparator, 1));
  return root_->graph().scope().fresh_name(text("{}{}{}", stem, kNameSeparator, what));
}

const Node& Patch::stage(std::unique_ptr<Node> node) {
  Scope& scope = root_->graph().scope();
  if (node->domain == kMicrosoftDomain && node->opset() == 0) scope.set_opset(node->domain, 1);
  shapes_->infer(*node);
  return *content_.nodes.emplace_back(std::move(node));
}

const Value* Patch::add(std::string_view full_op, const Inputs& inputs, Attributes attributes) {
  const Node& node = add_node(full_op, inputs, std::move(attributes), 1);
  if (node.domain.empty() && !is_known_operator(node))
    throw Declined(decline("opset-too-old", "opset {} has no {}", opset(), node.op));
  if (const auto type = refused_input_type(node)) {
    throw Declined(
        decline("opset-too-old", "opset {} has no {} of {}", opset(), node.op, dtype_name(*type)));
  }
  return node.output();
}

const Node& Patch::add_node(std::string_view full_op, const Inputs& inputs, Attributes attributes,
                            size_t output_count, const std::vector<size_t>& omitted) {
  std::vector<std::string> names(output_count);
  for (size_t index = 0; index < output_count; ++index) {
    if (std::ranges::count(omitted, index) == 0)
      names[index] = fresh_name(full_op.substr(full_op.rfind('.') + 1));
  }
  return stage(root_->graph().make_node(full_op, writable(inputs), names, std::move(attributes)));
}

const Node& Patch::copy_of(const Node& node, const Inputs& inputs) {
  std::vector<size_t> omitted;
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    if (!node.output(index)) omitted.push_back(index);
  }
  Cloner cloner([](const Value& outer) { return writable(&outer); });
  const Node& copy =
      add_node(node.full_op(), inputs, cloner.copy_attributes(node, root_->graph().scope()),
               node.outputs().size(), omitted);
  content_.copies.emplace_back(&copy, &node);
  return copy;
}

Inputs Patch::inline_graph(const Graph& graph, const Inputs& inputs) {
  Graph& into = root_->graph();
  Cloner cloner([](const Value& outer) { return writable(&outer); });
  for (size_t index = 0; index < graph.inputs().size(); ++index)
    cloner.map(*graph.inputs()[index].value, *writable(inputs.at(index)));
  for (const Value* value : graph.constants())
    cloner.map(*value, *writable(constant(value->constant)));

  for (const Node* node : graph.nodes()) {
    Inputs operands;
    for (const Value* input : node->inputs()) operands.push_back(cloner.find(input));
    // Sibling branches may use the same names, so each inlined value gets a fresh one.
    std::vector<std::string> names;
    for (const Value* output : node->outputs())
      names.push_back(output ? into.scope().fresh_name(output->name) : "");
    const Node& copy = stage(into.make_node(node->full_op(), writable(operands), names,
                                            cloner.copy_attributes(*node, into.scope())));
    content_.copies.emplace_back(&copy, node);
    for (const Value* output : node->outputs()) {
      if (output) cloner.map(*output, *copy.output(output->output_index()));
    }
  }

  Inputs results;
  for (const Port& port : graph.outputs()) results.push_back(cloner.find(port.value));
  return results;
}

const Value* Patch::constant(Tensor tensor) {
  auto value = root_->graph().make_constant(fresh_name("const"), std::move(tensor));
  return content_.constants.emplace_back(std::move(value)).get();
}

const Value* Patch::numbers(DType type, Ints dims, std::span<const double> values) {
  const Value* made = constant(Tensor::from_doubles(type, std::move(dims), values));
  if (is_float(type) && !holds(made->constant, values)) content_.spoiled_constants.push_back(made);
  return made;
}

Outcome Patch::replace(const Value* old_value, const Value* new_value) {
  if (!old_value || !new_value)
    fail<std::logic_error>("a rule at '{}' replaced a null value", root_->label());
  if (old_value != new_value)
    content_.replacements.emplace_back(writable(old_value), writable(new_value));
  return {.kind = Outcome::Kind::Rewritten};
}

Outcome Patch::replace(const Node& old_node, const Node& new_node) {
  for (const Value* output : old_node.outputs()) {
    if (output && output->is_used()) replace(output, new_node.output(output->output_index()));
  }
  return {.kind = Outcome::Kind::Rewritten};
}

}  // namespace onnx_opt
