#include <algorithm>
#include <utility>

#include "ops/traits.hpp"
#include "patterns/analysis/diagonals.hpp"
#include "patterns/attention/masking.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

using enum ScoreStep::Kind;

/// `operand`, which broadcasts to the scores at `step`, in a shape that broadcasts to
/// [batch, heads, queries, keys]. The graph may group the axes otherwise; only the groups along
/// which the operand varies are spelled out.
const Value* aligned(Patch& patch, const Attention& a, const ScoreStep& step,
                     const Value* operand) {
  Dims scores = *step.result->shape;
  if (step.swapped) {
    operand = emit_regrouped(patch, operand, padded_to(*operand->shape, 2));
    operand = emit_transpose(patch, operand, swap_last_two(operand->rank()));
    std::swap(scores.back(), scores.end()[-2]);
  }
  const Dims wanted{a.batch, a.heads, a.query_length, a.key_length};
  if (a.has_batch_axis || padded_to(scores, 4) == wanted) return operand;

  Dims own = padded_to(*operand->shape, scores.size()), result(wanted.size(), 1);
  size_t end = scores.size();
  for (size_t axis = wanted.size(); axis-- > 0;) {
    // Takes axes of the scores, and more of the wanted ones, until the two products agree.
    const size_t last_axis = axis;
    size_t begin = end;
    Dim size = wanted[axis];
    const auto taken = [&] { return product(std::span(scores).subspan(begin, end - begin)); };
    while (taken() != size || (axis == 0 && begin > 0)) {
      if (begin > 0 && (axis == 0 || exact_div(size, taken()))) {
        --begin;
      } else if (axis > 0) {
        size = size * wanted[--axis];
      } else {
        throw Declined(
            decline("heads-unaligned", "'{}' does not line up with the heads", operand->name));
      }
    }
    if (product(std::span(own).subspan(begin, end - begin)) != 1) {
      std::copy(scores.begin() + begin, scores.begin() + end, own.begin() + begin);
      std::copy(wanted.begin() + axis, wanted.begin() + last_axis + 1, result.begin() + axis);
    }
    end = begin;
  }
  if (product(own) != product(*operand->shape)) operand = emit_expand(patch, operand, own);
  return emit_regrouped(patch, operand, result);
}

const Value* emit_term(Patch& patch, const Attention& a, const ScoreStep& step,
                       const Value* operand, const Value* bias) {
  if (step.kind == Select) {
    const Value* kept = bias ? bias : patch.scalar(a.type, 0);
    const Value* fill = patch.scalar(a.type, step.number);
    return patch.add("Where",
                     {operand, step.keep_when ? kept : fill, step.keep_when ? fill : kept});
  }
  operand = emit_cast(patch, operand, a.type);
  if (!bias) return emit_scaled(patch, operand, step.number);
  return patch.add(step.number < 0 ? "Sub" : "Add", {bias, operand});
}

/// The steps are applied to zeros in the graph's own shape for as long as that stays the same, so
/// that small terms are combined before they are spelled out.
const Value* emit_steps(Patch& patch, const Attention& a, const std::vector<ScoreStep>& steps) {
  const ScoreStep& first = steps.front();
  const Value* bias = nullptr;
  bool is_aligned = false;
  for (const ScoreStep& step : steps) {
    if (step.kind == Scale) {
      bias = emit_scaled(patch, bias, step.number);
    } else if (step.kind == Floor) {
      bias = patch.add("Max", {bias, patch.scalar(a.type, step.number)});
    } else {
      const bool moved = step.result->shape != first.result->shape || step.swapped != first.swapped;
      if (moved && !std::exchange(is_aligned, true)) bias = aligned(patch, a, first, bias);
      const Value* operand = is_aligned ? aligned(patch, a, step, step.operand) : step.operand;
      bias = emit_term(patch, a, step, operand, bias);
    }
  }
  return is_aligned ? bias : aligned(patch, a, first, bias);
}

/// Whether the graph itself gives `value` its last two sizes. An input that is declared
/// [batch, 1, seq, seq] but only broadcast may be fed with a 1 in place of a `seq`.
bool is_sized_by_graph(const Value& value, int depth = 8) {
  if (value.rank() < 2) return false;
  if (value.dim(-1).is_constant() && value.dim(-2).is_constant()) return true;
  const Node* node = value.producer();
  if (!node || depth == 0) return false;
  if (!has_trait(*node, Trait::WholeArithmetic) && !node->is("Slice|Unsqueeze")) return true;
  return diagonals_of(value) || std::ranges::any_of(node->inputs(), [&](const Value* input) {
           return input && input->rank() >= 2 && input->dim(-1) == value.dim(-1) &&
                  input->dim(-2) == value.dim(-2) && is_sized_by_graph(*input, depth - 1);
         });
}

const Value* emit_full_matrices(Patch& patch, const Value* bias, const Dim& heads, const Dim& rows,
                                const Dim& columns) {
  const Dims dims = padded_to(*bias->shape, 4);
  if ((heads == 1 || dims[1] == heads) && dims[2] == rows && dims[3] == columns &&
      is_sized_by_graph(*bias))
    return emit_regrouped(patch, bias, dims);
  return patch.add("Expand", {bias, emit_sizes(patch, {1, heads, rows, columns})});
}

}  // namespace

const Value* emit_bias(Patch& patch, const Attention& a, const Masking& masking,
                       bool rows_of_groups) {
  if (masking.bias_steps.empty()) return nullptr;
  const Value* bias = emit_steps(patch, a, masking.bias_steps);
  if (!rows_of_groups) return emit_full_matrices(patch, bias, 1, a.query_length, a.key_length);

  const Dims dims = padded_to(*bias->shape, 4);
  const Dim rows = a.query_length * a.group;
  if (dims[1] != 1) {
    bias = emit_full_matrices(patch, bias, a.heads, a.query_length, a.key_length);
    return emit_regrouped(patch, bias, {dims[0], a.key_heads(), rows, a.key_length});
  }
  if (dims[2] == 1) return emit_full_matrices(patch, bias, 1, rows, a.key_length);
  bias = emit_full_matrices(patch, bias, 1, a.query_length, a.key_length);
  return patch.add("Tile", {bias, patch.ints({1, 1, a.group, 1})});
}

const Value* emit_row_factor(Patch& patch, const Attention& a, const Masking& masking) {
  const Value* all = nullptr;
  for (const ScoreStep& step : masking.row_steps) {
    const Value* factor = aligned(patch, a, step, step.operand);
    if (step.kind == Select && !step.keep_when) factor = patch.add("Not", {factor});
    factor = emit_cast(patch, factor, a.type);
    if (factor->rank() > 0 && factor->dim(-1) != 1)
      factor = emit_maximum(patch, factor, factor->rank() - 1);
    if (all) factor = patch.add("Mul", {all, factor});
    all = factor;
  }
  return all;
}

}  // namespace onnx_opt::attention
