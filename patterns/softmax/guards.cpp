#include <algorithm>
#include <cmath>

#include "patterns/analysis/assumptions.hpp"
#include "patterns/analysis/diagonals.hpp"
#include "patterns/analysis/interval.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/product.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

// With `swapped`, what the Softmax normalizes runs along the last axis but one.

/// Whether each row of the mask, added to finite scores, leaves a finite one. In float16 a score
/// can push a large finite mask over the edge.
bool leaves_a_finite_score(const Value& mask, bool swapped) {
  constexpr double kSafeInFloat16 = -30000;
  const double low = interval_of(mask).low;
  if (mask.dtype == DType::Float16 ? low >= kSafeInFloat16 : std::isfinite(low)) return true;
  const std::optional<Diagonals> form = swapped ? std::nullopt : diagonals_of(mask);
  return form && form->edges.size() == 1 && form->values[0] == 0 && provably_le(0, form->edges[0]);
}

/// Whether no row of `logits` is all -inf, given finite scores.
bool has_no_hidden_row(const Value& logits, bool swapped) {
  if (is_made_of_products(logits)) return true;
  const Node* node = logits.producer();
  if (!node) return false;
  if (node->is("Cast") && bit_width(logits.dtype) > bit_width(node->input(0)->dtype))
    return has_no_hidden_row(*node->input(0), swapped);
  if (!node->is("Add")) return false;
  const Value &a = *node->input(0), &b = *node->input(1);
  return (is_made_of_products(a) && leaves_a_finite_score(b, swapped)) ||
         (is_made_of_products(b) && leaves_a_finite_score(a, swapped));
}

/// The nodes from `probabilities` through the MatMul that sums over their rows, and on through
/// whatever rearranges its result. Empty if there is no such MatMul.
std::vector<const Node*> way_to_context(const Value& probabilities, bool swapped) {
  std::vector<const Node*> nodes;
  const Value* value = &probabilities;
  const auto take = [&](auto operators, size_t index = 0) {
    const Node* reader = private_reader(*value, operators);
    if (!reader || reader->input(index) != value) return false;
    nodes.push_back(reader);
    value = reader->output();
    return true;
  };
  take("Cast");
  if (!swapped) take(Trait::Reshapes);
  if (value->rank() < 2 || value->dim(-1) != probabilities.dim(-1) || !is_float(value->dtype))
    return {};
  if (take("Transpose")) {
    if (permutation_of(*nodes.back()) != swap_last_two(value->rank())) return {};
    swapped = !swapped;
  }
  if (!take("MatMul", swapped ? 1 : 0)) return {};
  while (take(Trait::Rearranges)) continue;
  return nodes;
}

/// Takes `value` along the way, in place of the probabilities.
const Value* emit_way(Patch& patch, std::span<const Node* const> way, const Value* original,
                      const Value* value) {
  for (const Node* node : way) {
    Inputs inputs = inputs_of(*node);
    std::ranges::replace(inputs, original, value);
    value = patch.copy_of(*node, inputs).output();
    original = node->output();
  }
  return value;
}

/// A row of NaN makes a row of NaN in the product, which is far smaller than the scores.
Outcome take_guard_off(const Node& guard, const Node& softmax, Patch& patch) {
  if (!guard.output()->shape || !same_shape(*guard.output(), *guard.input(2))) return no_match();
  const bool swapped = normalizes_columns(softmax);
  const std::vector<const Node*> way = way_to_context(*guard.output(), swapped);
  if (way.empty() || !(swapped || normalizes_rows(softmax)))
    return decline("no-product", "no product sums over the rows of '{}'", guard.output()->name);
  patch.assume("attention's scores and values are finite before they are masked");
  const Value* value = guard.input(2);
  if (has_no_hidden_row(*softmax.input(0), swapped)) return patch.replace(guard.output(), value);

  value = emit_way(patch, way, guard.output(), value);
  const Value* zero = patch.scalar(way.back()->output()->dtype, 0);
  return patch.replace(way.back()->output(),
                       patch.add("Where", {patch.add("IsNaN", {value}), zero, value}));
}

Rule nan_guard() {
  const Pattern softmax = op("Softmax"), probabilities = one_of({softmax, op("Cast", {softmax})});
  const auto rewrite = [=](const Match& m, Patch& patch) {
    return take_guard_off(m.root(), m.node(softmax), patch);
  };
  return {"nan-guard",
          "Drops the IsNaN and Where after attention's Softmax where no row can be "
          "hidden, and otherwise moves them to its result",
          op("Where", {op("IsNaN", {probabilities}), number(0), probabilities}), rewrite, kExact};
}

/// Whether `softmax` reads scores that `after`'s own mask has replaced with a fill that hides them.
bool was_hidden_before(const Node& after, const Node& softmax, size_t filled) {
  const Node* before = produced_by(softmax.input(0), "Where");
  return before && before->input(0) == after.input(0) &&
         interval_of(*before->input(filled)).high <= hiding_gap(before->output()->dtype) &&
         is_made_of_products(*before->input(3 - filled));
}

/// Keys that were hidden before the Softmax have no weight, unless their whole row was. So hiding
/// them again only zeroes such rows, and that can be done to the product. Any mask that is the same
/// for all queries can be applied to the values instead.
Outcome move_second_mask(const Node& after, const Node& softmax, Patch& patch) {
  const size_t filled = after.input(1) == softmax.output() ? 2 : 1;
  const Value& mask = *after.input(0);
  if (!normalizes_rows(softmax) || mask.rank() < 1 ||
      !same_shape(*after.output(), *softmax.output()))
    return no_match();
  const Node* product = private_reader(*after.output(), "MatMul");
  if (!product || product->input(0) != after.output() || product->input(1)->rank() < 2)
    return decline("no-product", "no product sums over the rows of '{}'", after.output()->name);
  const DType type = product->output()->dtype;
  const Value* visible = emit_cast(patch, filled == 1 ? patch.add("Not", {&mask}) : &mask, type);

  if (was_hidden_before(after, softmax, filled)) {
    assume_moderate_scores(patch, type);
    const Value* has_key =
        emit_cast(patch, emit_maximum(patch, visible, mask.rank() - 1), DType::Bool);
    const Value* context = emit_way(patch, {&product, 1}, after.output(), softmax.output());
    return patch.replace(product->output(),
                         patch.add("Where", {has_key, context, patch.scalar(type, 0)}));
  }
  const Dims row = padded_to(*mask.shape, 2);
  if (row.end()[-2] != 1)
    return decline("may-have-weight", "no earlier mask provably hides the keys that '{}' does",
                   mask.name);
  const Value* column =
      emit_transpose(patch, emit_regrouped(patch, visible, row), swap_last_two(std::ssize(row)));
  const Value* values = patch.add("Mul", {product->input(1), column});
  return patch.replace(*product, patch.copy_of(*product, {softmax.output(), values}));
}

Rule mask_after_softmax() {
  const Pattern softmax = op("Softmax");
  const auto rewrite = [=](const Match& m, Patch& patch) {
    return move_second_mask(m.root(), m.node(softmax), patch);
  };
  return {
      "mask-after-softmax",
      "Moves a mask that is applied again after attention's Softmax to its values or its result",
      one_of({op("Where", {any(), number(0), softmax}), op("Where", {any(), softmax, number(0)})}),
      rewrite, kExact};
}

}  // namespace

Rules guard_rules() {
  return {
      nan_guard(),
      mask_after_softmax(),
  };
}

}  // namespace onnx_opt
