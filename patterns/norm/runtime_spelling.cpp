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

/// Whether a Transpose is within a few elementwise steps before `value`, or after it.
bool meets_transpose(const Value* value, bool looks_ahead, int depth = 12) {
  const auto leads_to_one = [&](const Node* node) {
    if (!node || node->is("Transpose")) return node != nullptr;
    if (depth == 0 || !has_trait(*node, Trait::Elementwise)) return false;
    if (looks_ahead) return meets_transpose(node->output(), true, depth - 1);
    return meets_transpose(node->input(node->input(0)->constant ? 1 : 0), false, depth - 1);
  };
  if (!value) return false;
  return leads_to_one(looks_ahead ? value->only_reader() : value->producer());
}

}  // namespace

FusedOnLoading runtime_fusion_of(const Node& root) {
  using enum FusedOnLoading;
  if (!root.is("Sqrt")) return Never;
  const Node* variance = previous_step(previous_step(&root, "Add"), "ReduceMean");
  const Node* square = previous_step(variance, "Pow");
  const Node* quotient = next_step(root.output(), "Div");
  if (!square || !quotient || !keeps_axes(variance) || !share_deviation(*square, *quotient))
    return Never;
  const Node* scaling = next_step(quotient->output(), "Mul");
  const Node* shift = scaling ? next_step(scaling->output(), "Add") : nullptr;
  if (!shift) return Never;

  // Some releases first cancel two Transposes, which moves the axis away from the end.
  const bool may_move =
      meets_transpose(square->input(0), false) && meets_transpose(shift->output(), true);
  const bool is_sure = !may_move && reads_vector(scaling) && reads_vector(shift) &&
                       before_casts(square->input(1))->dtype == DType::Float;
  return is_sure ? Always : InSomeReleases;
}

NormRoots norms_fused_on_loading(const Graph& graph) {
  NormRoots roots;
  for (const Node* node : all_nodes(graph)) {
    const FusedOnLoading fusion = node->output() ? runtime_fusion_of(*node) : FusedOnLoading::Never;
    if (fusion != FusedOnLoading::Never) roots.emplace(node->output()->name, fusion);
  }
  return roots;
}

}  // namespace onnx_opt
