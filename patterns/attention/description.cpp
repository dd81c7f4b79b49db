#include "patterns/attention/description.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/operands.hpp"
#include "ops/traits.hpp"
#include "rewrite/outcome.hpp"

namespace onnx_opt::attention {
namespace {

Dims leading_axes(const Value& value) { return {value.shape->begin(), value.shape->end() - 2}; }

Operand operand_of(const Value* value, bool swapped, const Product& product) {
  Dims dims = leading_axes(*product.node->output());
  dims.push_back(value->dim(swapped ? -1 : -2));
  dims.push_back(value->dim(swapped ? -2 : -1));
  return {.value = value, .swapped = swapped, .broadcast = dims, .dims = dims};
}

/// Where heads are folded into the batch, the queries' layout shows how many there are: their
/// factor lies next to the features, and no more of them fit than a row of the source holds.
int64_t heads_in_layout(const Operand& query, int64_t head_size) {
  const View view = query.view(true);
  const Layout::Axis& factors = view.layout.axes().front();
  if (factors.empty()) return 1;
  const Value& source = *view.source;
  if (source.rank() == 4 && source.dim(-1) == head_size && factors.back().stride != head_size)
    return source.dim(1).constant().value_or(1);
  if (factors.back().stride != head_size || source.rank() < 2) return 1;
  const int64_t width = source.dim(-1).constant().value_or(0);
  const int64_t per_row =
      width == head_size ? source.dim(-2).constant().value_or(1) : width / head_size;
  const std::optional<int64_t> folded = factors.back().size.constant();
  return std::max<int64_t>(folded ? std::gcd(*folded, per_row) : per_row, 1);
}

/// Any split of the leading axes into batch and heads is right; this finds the cheapest.
int64_t count_heads(const Attention& a) {
  const Value& scores = *a.block.path.front();
  if (scores.rank() >= 4) {
    const bool has_group_axis =
        scores.rank() >= 5 && a.key.value->rank() >= 3 && a.key.value->dim(-3) == 1;
    return (scores.dim(-3) * (has_group_axis ? scores.dim(-4) : 1)).constant().value_or(1);
  }
  for (const Value* later : a.block.path) {
    if (later->rank() == 4 && later->dim(2) == scores.dim(-2) && later->dim(1).is_constant())
      return *later->dim(1).constant();
  }
  return scores.rank() == 3 ? heads_in_layout(a.query, a.head_size) : 1;
}

int64_t copies_of_each_head(const Operand& operand) {
  const Layout::Axis heads = operand.view(true).layout.axes()[1];
  return !heads.empty() && heads.back().stride == 0 ? heads.back().size.constant().value_or(1) : 1;
}

void find_groups(Attention& a) {
  const int64_t group = copies_of_each_head(a.key);
  if (group == 1 || copies_of_each_head(a.value) != group) return;
  Operand key = a.key, value = a.value;
  for (Operand* operand : {&key, &value}) {
    operand->copies = group;
    operand->dims[1] = a.heads / group;
  }
  if (!key.traced({.repeats = true, .scales = true}) || !value.traced({.repeats = true})) return;
  a.group = group;
  a.key = key;
  a.value = value;
}

/// The Concat that puts earlier tokens in front of as many new ones as there are queries.
const Node* cache_concat(const Attention& a, const View& view) {
  const Node* concat = produced_by(view.source, "Concat");
  const bool fits = concat && concat->inputs().size() == 2 && view.source->rank() == 4 &&
                    &concat->graph() == &a.block.scores.node->graph() &&
                    normalized_axis(concat->int_attr("axis", 0), 4) == 2 &&
                    view.layout == Layout::dense(*view.source->shape) &&
                    concat->input(1)->rank() == 4 && concat->input(1)->dim(2) == a.query_length;
  return fits ? concat : nullptr;
}

std::optional<Cache> find_cache(const Attention& a) {
  const Node* keys = cache_concat(a, a.key.view(true));
  const Node* values = cache_concat(a, a.value.view(false));
  if (!keys || !values || keys == values || a.needs_casts()) return std::nullopt;
  if (a.key.dims[0] != a.batch || a.value.dims[0] != a.batch) return std::nullopt;

  // The fused operator makes both Concats' results, so it must not need either.
  Inputs needed{a.query.value, keys->input(0), keys->input(1), values->input(0), values->input(1)};
  for (const ScoreStep& step : a.block.steps) needed.push_back(step.operand);
  const auto is_circular = [&](const Value* value) {
    return value && (depends_on(*value, *keys) || depends_on(*value, *values));
  };
  if (std::ranges::any_of(needed, is_circular)) return std::nullopt;

  const auto new_part = [](const Node* concat) {
    const Value* part = concat->input(1);
    return Operand{.value = part, .broadcast = *part->shape, .dims = *part->shape};
  };
  return Cache{keys, values, new_part(keys), new_part(values)};
}

bool has_batch_axis(const SoftmaxBlock& block) {
  const Value& context = *block.context.node->output();
  const auto fits = [&](const Value* value) {
    return value->rank() == 4 && value->dim(1) == context.dim(1) &&
           !produced_by(value, Trait::Reshapes);
  };
  return context.rank() == 4 && context.dim(1).is_constant() &&
         std::ranges::all_of(block.path, fits);
}

/// As [batch, heads, length, size], with the operand's own batch where that is in doubt.
void split_batch_and_heads(const Attention& a, Operand& operand) {
  operand.dims = {a.batch, a.heads, operand.dims.end()[-2], operand.dims.back()};
  if (!a.has_batch_axis) return;
  const bool is_own = operand.value->rank() == 4 && !operand.value->dim(0).is_constant();
  operand.broadcast[0] = operand.dims[0] = is_own ? operand.value->dim(0) : a.batch;
}

DType widest_type(const Attention& a) {
  Inputs values{a.query.value, a.value.value};
  for (const ScoreStep& step : a.block.steps) {
    // A mask that is enlarged may need the range of the wider type.
    const bool enlarges_mask = values.size() > 2 && std::abs(step.number) > 1;
    if (step.kind != ScoreStep::Kind::Scale || enlarges_mask) values.push_back(step.result);
  }
  return std::ranges::max(values, {}, [](const Value* v) { return bit_width(v->dtype); })->dtype;
}

void read_sizes(Attention& a) {
  const auto head_size = a.query.dims.back().constant(),
             value_size = a.value.dims.back().constant();
  if (!head_size || !value_size)
    throw Declined(decline("head-size-unknown", "the size of a head is not a constant")
                       .advise("fix the feature axis with --input-shape or --dim"));
  a.head_size = *head_size;
  a.value_head_size = *value_size;
  a.query_length = a.query.dims.end()[-2];
  a.key_length = a.key.dims.end()[-2];

  a.has_batch_axis = has_batch_axis(a.block);
  if (a.block.widened && !a.has_batch_axis) throw Declined(widened(*a.block.widened));
  Dims leading = leading_axes(*a.block.path.front());
  if (a.has_batch_axis && !leading[0].is_constant())
    leading[0] = a.block.context.node->output()->dim(0);
  const Dim matrices = product(leading);
  const Dims& context = *a.block.context.node->output()->shape;
  if (product(context) == 0 || a.key_length * a.head_size == 0)
    throw Declined(decline("empty", "the block has no elements"));
  if (product(leading_axes(*a.block.context.node->output())) != matrices ||
      product(context) != matrices * a.query_length * a.value_head_size)
    throw Declined(decline("values-widen", "the values have batch axes that the scores do not have")
                       .advise("expand the queries and keys to the batch of the values"));
  a.heads = count_heads(a);
  if (!exact_div(matrices, a.heads)) a.heads = 1;
  a.batch = *exact_div(matrices, a.heads);
}

}  // namespace

std::optional<View> Operand::traced(const Through& through) const {
  const View view = trace_view(*value, through);
  Dims with_copies = dims;
  with_copies[1] = dims[1] * copies;
  std::optional<Layout> layout =
      swapped ? view.layout.transposed(swap_last_two(value->rank())) : view.layout;
  layout = layout->broadcast_to(broadcast);
  if (layout) layout = layout->reshaped(with_copies);
  if (!layout) return std::nullopt;
  if (copies == 1) return view.with(*layout);

  Layout::Axis heads = layout->axes()[1];
  if (heads.empty() || heads.back() != Factor{copies, 0}) return std::nullopt;
  heads.pop_back();
  return view.with(layout->with_axis(1, heads));
}

View Operand::view(bool through_scales) const {
  const std::optional<View> far = traced({.repeats = true, .scales = through_scales});
  return far ? *far : traced({.max_nodes = 0}).value();
}

Attention describe(SoftmaxBlock block) {
  Attention a{.block = std::move(block)};
  const Product &scores = a.block.scores, &context = a.block.context;
  a.query = operand_of(scores.a, scores.transpose_a, scores);
  a.key = operand_of(scores.b, !scores.transpose_b, scores);
  if (a.block.scores_swapped) std::swap(a.query, a.key);
  a.value = a.block.context_swapped ? operand_of(context.a, !context.transpose_a, context)
                                    : operand_of(context.b, context.transpose_b, context);
  const auto broadcasts_provably = [&] {
    return std::ranges::all_of(std::array{&a.query, &a.key, &a.value}, [](const Operand* operand) {
      return operand->traced({.max_nodes = 0}).has_value();
    });
  };
  const Outcome unproved =
      decline("batch-unproved",
              "the batch axes of queries, keys and values may or may not broadcast")
          .advise(naming_advice({scores.node->output(), context.node->output()}));
  if (scores.node->output()->rank() == 3 && !broadcasts_provably()) throw Declined(unproved);
  read_sizes(a);
  for (Operand* operand : {&a.query, &a.key, &a.value}) split_batch_and_heads(a, *operand);
  if (!broadcasts_provably()) throw Declined(unproved);

  a.type = widest_type(a);
  find_groups(a);
  a.cache = find_cache(a);
  return a;
}

}  // namespace onnx_opt::attention
