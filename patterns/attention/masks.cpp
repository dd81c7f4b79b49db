#include "patterns/attention/masks.hpp"

#include <algorithm>
#include <utility>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "patterns/analysis/bands.hpp"
#include "patterns/analysis/diagonals.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

using enum ScoreStep::Kind;

// The cap is max(x, x * kSqueeze + kCapStart), which leaves -inf alone and all else above kLowest.
// Numbers within a few hundred times kCapStart round to one, so it lies away from the usual fills.
constexpr double kLowest = -1e30, kCapStart = -1e22, kSqueeze = 0x1p-30;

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

/// Likewise for its batch, which a mask that is fed with a batch of 1 does not have.
bool has_batch_of_product(const Value& value, int depth = 4) {
  const Node* node = produced_by(&value, Trait::WholeArithmetic);
  return is_made_of_products(value) ||
         (node && depth > 0 && std::ranges::any_of(node->inputs(), [&](const Value* input) {
            return input->shape == value.shape && has_batch_of_product(*input, depth - 1);
          }));
}

/// A term of one column is broadcast over the keys, and that column lies in its first band.
const Value* emit_operand_band(Patch& patch, const Attention& a, const Value& operand,
                               const Dims& edges, size_t band) {
  const Value* row = emit_band(patch, operand, edges, band);
  if (band == 0 || band_edges(operand).value().empty() || operand.dim(-1) == a.key_length)
    return row;
  const Value* is_column =
      patch.add("Equal", {emit_size(patch, operand.dim(-1)), emit_size(patch, 1)});
  return patch.add("Where", {is_column, emit_band(patch, operand, edges, 0), row});
}

bool needs_cap(const Patch& patch, const Value& mask) {
  return !patch.target().allows("lowest-float-mask") && mask.dtype == DType::Float &&
         interval_of(mask).low < kLowest && !is_made_of_products(mask);
}

const Value* emit_cap(Patch& patch, const Value* mask) {
  if (interval_of(*mask).low >= kCapStart) return mask;
  if (const std::optional<double> number = single_number(mask)) {
    const double capped = std::max(*number, *number * kSqueeze + kCapStart);
    return capped == *number ? mask
                             : patch.numbers(DType::Float, mask->constant.dims(), {&capped, 1});
  }
  const Node* choice = produced_by(mask, "Where");
  if (choice && (single_number(choice->input(1)) || single_number(choice->input(2))))
    return patch.add("Where", {choice->input(0), emit_cap(patch, choice->input(1)),
                               emit_cap(patch, choice->input(2))});
  const Value* squeezed = emit_scaled(patch, mask, kSqueeze);
  return patch.add("Max",
                   {mask, patch.add("Add", {squeezed, patch.scalar(DType::Float, kCapStart)})});
}

}  // namespace

// The graph may group the axes otherwise; only the groups along which the operand varies are
// spelled out.
const Value* emit_aligned(Patch& patch, const Attention& a, const ScoreStep& step,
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

const Value* emit_step(Patch& patch, const Attention& a, const ScoreStep& step,
                       const Value* operand, const Value* scores) {
  if (step.kind == Scale) return emit_scaled(patch, scores, step.number);
  if (step.kind == Tanh) return patch.add("Tanh", {scores});
  if (step.kind == Floor) return patch.add("Max", {scores, patch.scalar(a.type, step.number)});
  if (step.kind == Select) {
    const Value* kept = scores ? scores : patch.scalar(a.type, 0);
    const Value* fill = patch.scalar(a.type, step.number);
    if (const std::optional<double> truth = single_number(operand))
      return (*truth != 0) == step.keep_when ? kept : fill;
    return patch.add("Where",
                     {operand, step.keep_when ? kept : fill, step.keep_when ? fill : kept});
  }
  operand = emit_cast(patch, operand, a.type);
  if (step.kind == Multiply) return patch.add("Mul", {scores, operand});
  if (!scores) return emit_scaled(patch, operand, step.number);
  return patch.add(step.number < 0 ? "Sub" : "Add", {scores, operand});
}

// The steps are applied in the graph's own shape for as long as that stays the same, so that small
// terms are combined before they are spelled out.
const Value* emit_mask(Patch& patch, const Attention& a, const Steps& steps) {
  const ScoreStep& first = steps.front();
  const Value* mask = nullptr;
  bool is_aligned = false;
  for (const ScoreStep& step : steps) {
    const Value* operand = step.operand;
    const bool moved = step.result->shape != first.result->shape || step.swapped != first.swapped;
    if (operand && moved && !std::exchange(is_aligned, true))
      mask = emit_aligned(patch, a, first, mask);
    if (operand && is_aligned) operand = emit_aligned(patch, a, step, operand);
    mask = emit_step(patch, a, step, operand, mask);
  }
  return is_aligned ? mask : emit_aligned(patch, a, first, mask);
}

const Value* emit_factor(Patch& patch, const Attention& a, const Steps& steps) {
  const Value* all = nullptr;
  for (const ScoreStep& step : steps) {
    const Value* factor = emit_aligned(patch, a, step, step.operand);
    if (step.kind == Select && !step.keep_when) factor = patch.add("Not", {factor});
    factor = emit_cast(patch, factor, a.type);
    all = all ? patch.add("Mul", {all, factor}) : factor;
  }
  return all;
}

const Value* emit_permuted(Patch& patch, const Value* mask, const Ints& permutation) {
  return emit_transpose(patch, emit_regrouped(patch, mask, padded_to(*mask->shape, 4)),
                        permutation);
}

const Value* emit_capped(Patch& patch, const Value* mask) {
  return needs_cap(patch, *mask) ? emit_cap(patch, mask) : mask;
}

const Value* emit_full_matrices(Patch& patch, const Value* mask, const Dims& dims) {
  const Dims own = padded_to(*mask->shape, 4);
  const auto is_there = [](const Dim& wanted, const Dim& size) {
    return wanted == 1 || wanted == size;
  };
  const bool is_certain =
      is_sized_by_graph(*mask) && (dims[0].is_constant() || has_batch_of_product(*mask));
  if (is_certain && std::ranges::equal(dims, own, is_there))
    return emit_regrouped(patch, mask, own);
  return patch.add("Expand", {mask, emit_sizes(patch, dims)});
}

Dims least_bias_axes(const Patch& patch, const Attention& a) {
  return {patch.target().allows("bias-shared-by-batch") ? 1 : a.batch,
          patch.target().allows("bias-shared-by-heads") ? 1 : a.key_heads()};
}

const Value* emit_bias(Patch& patch, const Attention& a, const Value* mask, const Dim& queries) {
  const Dims own = padded_to(*mask->shape, 4), least = least_bias_axes(patch, a);
  const Dim rows = queries * a.group;
  if (a.group == 1 || (own[1] == 1 && own[2] == 1))
    return emit_full_matrices(patch, mask, {least[0], least[1], rows, a.key_length});
  if (own[1] == 1) {
    mask = emit_full_matrices(patch, mask, {least[0], 1, queries, a.key_length});
    return patch.add("Tile", {mask, patch.ints({1, least[1].offset(), a.group, 1})});
  }
  // The Reshape states the batch, of which the mask may be fed a single row.
  const Dim& batch = own[0] == 1 ? least[0] : a.batch;
  mask = emit_full_matrices(patch, mask, {batch, a.heads, queries, a.key_length});
  return emit_regrouped(patch, mask, {mask->dim(0), a.key_heads(), rows, a.key_length});
}

Bands emit_bands(Patch& patch, const Attention& a, const Masking& masking) {
  Bands bands{masking.edges.value()};
  for (size_t band = 0; band <= bands.edges.size(); ++band) {
    Steps steps = masking.bias_steps;
    for (ScoreStep& step : steps) {
      if (step.operand)
        step.operand = emit_operand_band(patch, a, *step.operand, bands.edges, band);
    }
    bands.rows.push_back(emit_mask(patch, a, steps));
  }
  // All or none, since the bands of a row have to keep their order too.
  if (std::ranges::any_of(bands.rows, [&](const Value* row) { return needs_cap(patch, *row); })) {
    for (const Value*& row : bands.rows) row = emit_cap(patch, row);
  }
  return bands;
}

const Value* emit_from_bands(Patch& patch, const Attention& a, const Bands& bands,
                             const Value* queries,
                             const std::function<const Value*(const Value*)>& cut) {
  const Value* mask = cut(bands.rows[0]);
  for (size_t index = 0; index < bands.edges.size(); ++index) {
    // Key j lies past the edge for query i if i < j - edge.
    const Dim& edge = bands.edges[index];
    const Value* keys = cut(emit_positions(patch, 0 - edge, a.key_length - edge));
    const Value* is_past = patch.add("Less", {queries, keys});
    mask = patch.add("Where", {is_past, cut(bands.rows[index + 1]), mask});
  }
  return mask;
}

}  // namespace onnx_opt::attention
