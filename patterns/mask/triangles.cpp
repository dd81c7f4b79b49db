#include <algorithm>

#include "patterns/analysis/diagonals.hpp"
#include "patterns/analysis/interval.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kTriluOpset = 14;
constexpr size_t kMaxRegion = 16;

Outcome fold_comparison(const Node& node, Patch& patch) {
  const Value& result = *node.output();
  const std::optional<Diagonals> form = result.elements ? std::nullopt : diagonals_of(result);
  if (!form) return no_match();
  const std::optional<double> always = form->only_value();
  if (!always) return decline("varies", "'{}' is true in some places only", result.name);
  return patch.replace(&result,
                       emit_expand(patch, patch.scalar(DType::Bool, *always), *result.shape));
}

/// `And(true, x)` only broadcasts x, and an Expand says so to the other rules.
Outcome fold_conjunction(const Node& node, Patch& patch) {
  for (const Value* operand : node.inputs()) {
    const Value* other = other_operand(node, operand);
    if (operand->shape && other->shape && interval_of(*operand).only_value() == 1)
      return patch.replace(node.output(), emit_expand(patch, other, *operand->shape));
  }
  return no_match();
}

/// The nodes that only `last` needs, itself included and arithmetic on sizes left out.
size_t private_nodes(const Node& last) {
  std::vector<const Node*> nodes{&last};
  const auto is_needed_outside = [&](const Value& value) {
    return value.is_output() || std::ranges::any_of(value.uses(), [&](const Use& use) {
             return std::ranges::count(nodes, use.node) == 0;
           });
  };
  for (size_t next = 0; next < nodes.size() && nodes.size() < kMaxRegion; ++next) {
    for (const Value* input : nodes[next]->inputs()) {
      if (input && input->producer() && !input->elements && !is_needed_outside(*input) &&
          std::ranges::count(nodes, input->producer()) == 0)
        nodes.push_back(input->producer());
    }
  }
  return nodes.size();
}

Outcome rebuild_triangle(const Node& node, Patch& patch) {
  const Value& result = *node.output();
  if (patch.opset() < kTriluOpset || result.rank() < 2) return no_match();
  if (result.dtype != DType::Float && result.dtype != DType::Bool && result.dtype != DType::Int64)
    return no_match();
  const std::optional<Diagonals> form = diagonals_of(result);
  if (!form || form->edges.empty()) return no_match();
  if (form->edges.size() > 1 || std::ranges::count(form->values, 0.0) == 0)
    return decline("no-triangle", "'{}' is not 0 on one side of a diagonal", result.name);
  // Besides its two nodes, the triangle needs a list of its sizes.
  if (private_nodes(node) <= 3) return decline("no-shorter", "'{}' takes few nodes", result.name);

  const bool upper = form->values[0] == 0;
  const bool needs_cast = result.dtype == DType::Bool && !patch.target().allows("bool-trilu");
  const Tensor fill =
      Tensor::scalar(needs_cast ? DType::Float : result.dtype, form->values[upper ? 1 : 0]);
  const Value* full = patch.add("ConstantOfShape", {emit_sizes(patch, *result.shape)},
                                {{"value", fill.reshaped({1})}});
  const Value* diagonal = emit_size(patch, form->edges[0] + (upper ? 1 : 0));
  const Value* triangle = patch.add("Trilu", {full, diagonal}, {{"upper", int64_t{upper}}});
  return patch.replace(&result, emit_cast(patch, triangle, result.dtype));
}

}  // namespace

Rules triangle_rules() {
  const std::string summary = "Drops a comparison of positions that always has the same answer";
  return {
      {"constant-mask", summary, op(operators_with(Trait::Orders)), fold_comparison, kExact},
      {"constant-mask", summary, op("And"), fold_conjunction, kExact},
      {"causal-mask",
       "Builds a mask that is proved to be a triangle with ConstantOfShape and Trilu",
       op("Where|Cast|Not|And|Mul|Concat|Expand|Unsqueeze|Reshape|Slice|Less|LessOrEqual|Greater|"
          "GreaterOrEqual"),
       rebuild_triangle, kExact},
  };
}

}  // namespace onnx_opt
