#include "patterns/norm/runtime_spelling.hpp"

#include <algorithm>

#include "patterns/analysis/nodes.hpp"

namespace onnx_opt {
namespace {

/// The runtime sees through these.
constexpr std::string_view kTransparent = "Cast|Identity";

const Value* before_casts(const Value* value) {
  while (const Node* step = produced_by(value, kTransparent)) value = step->input(0);
  return value;
}

/// The `op` that alone reads `value`, which may be null.
const Node* next_step(const Value* value, std::string_view op) {
  if (!value) return nullptr;
  while (const Node* step = private_reader(*value, kTransparent)) value = step->output();
  return private_reader(*value, op);
}

/// The `op` that gives `reader`, which may be null, one of its operands and nothing else.
const Node* previous_step(const Node* reader, std::string_view op) {
  if (!reader) return nullptr;
  for (const Value* operand : reader->inputs()) {
    if (const Node* step = private_producer(operand, op, *reader)) return step;
  }
  return nullptr;
}

bool reads_vector(const Node* node) {
  return node && std::ranges::any_of(node->inputs(), [](const Value* operand) {
           const Tensor& constant = before_casts(operand)->constant;
           return constant.rank() == 1 && constant.size() > 1;
         });
}

bool keeps_axes(const Node* mean) { return mean && mean->int_attr("keepdims", 1) != 0; }

/// Whether x - mean(x) is computed for `square` and `quotient` alone, once for both or for each.
bool share_deviation(const Node& square, const Node& quotient) {
  const Node* first = produced_by(before_casts(square.input(0)), "Sub");
  const Node* second = produced_by(before_casts(quotient.input(0)), "Sub");
  if (!first || !second || !std::ranges::equal(first->inputs(), second->inputs())) return false;
  const auto is_read = [](const Value* value, size_t times) {
    return !value->is_output() && value->uses().size() <= times;
  };
  const Node* mean = produced_by(first->input(1), "ReduceMean");
  const size_t copies = first == second ? 1 : 2;
  return keeps_axes(mean) && mean->input(0) == first->input(0) && is_read(mean->output(), copies) &&
         is_read(first->output(), 2 / copies) && is_read(second->output(), 2 / copies);
}

}  // namespace

bool has_runtime_spelling(const Node& root) {
  if (!root.is("Sqrt")) return false;
  const Node* variance = previous_step(previous_step(&root, "Add"), "ReduceMean");
  const Node* square = previous_step(variance, "Pow");
  const Node* quotient = next_step(root.output(), "Div");
  if (!square || !quotient || !keeps_axes(variance) || !share_deviation(*square, *quotient)) {
    return false;
  }
  const Node* scaling = next_step(quotient->output(), "Mul");
  return reads_vector(scaling) && reads_vector(next_step(scaling->output(), "Add"));
}

NormRoots norms_fused_on_loading(const Graph& graph) {
  NormRoots roots;
  for (const Node* node : all_nodes(graph)) {
    if (node->output() && has_runtime_spelling(*node)) roots.insert(node->output()->name);
  }
  return roots;
}

}  // namespace onnx_opt
