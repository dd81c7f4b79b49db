// With a bias, MultiHeadAttention holds the bias and the scores of all heads at once. These forms
// hold neither, and are right for any padding in every release.

#include <algorithm>

#include "ir/operands.hpp"
#include "patterns/analysis/assumptions.hpp"
#include "patterns/attention/emitters.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

/// How many queries are taken at once.
constexpr int64_t kChunk = 128;
/// Up to so many queries or keys, the scores are small beside the other activations.
constexpr int64_t kFewTokens = 256;
/// Min takes integers from here on.
constexpr int64_t kMinOpset = 12;

/// [batch, length, heads * size] with `features` and then `zeros` zeros at the end of each head.
const Value* emit_widened(Patch& patch, const Attention& a, const Value* operand,
                          const Value* feature, int64_t zeros) {
  const Dim& length = operand->dim(1);
  const int64_t size = operand->dim(2).offset() / a.key_heads();
  const auto dims_with = [&](int64_t last) { return Dims{a.batch, length, a.key_heads(), last}; };
  const auto spread = [&](const Value* x, int64_t count) {
    return patch.add("Expand", {x, emit_sizes(patch, dims_with(count))});
  };
  Inputs parts{emit_regrouped(patch, operand, dims_with(size)), spread(feature, 1)};
  if (zeros > 0) parts.push_back(spread(patch.scalar(a.type, 0), zeros));
  return emit_regrouped(patch, emit_concat(patch, parts, 3),
                        {a.batch, length, a.key_heads() * (size + 1 + zeros)});
}

/// A mask of the keys is one more feature of each key, which meets a 1 in each query. The operator
/// then has no mask, and takes its tiled path. The scale must not touch that feature.
Context emit_mask_as_feature(Patch& patch, const Attention& a, const Masking& masking,
                             const Value* mask) {
  constexpr int64_t kAlignment = 8;
  const bool aligns = patch.target().prefers("aligned-attention-heads");
  const int64_t zeros = aligns ? kAlignment - 1 - a.head_size % kAlignment : 0;
  const Sources sources = emit_sources(patch, a, masking);
  const auto merged = [&](const View& view, const Layout& layout) {
    return emit_operand(patch, a, view, heads_merged(layout));
  };
  const Value* query = merged(sources.query, grouped_rows(a, sources.query.layout));
  query = emit_scaled(patch, query, scale_attribute(sources.scale));
  Inputs inputs{emit_widened(patch, a, query, patch.scalar(a.type, 1), zeros),
                emit_widened(patch, a, merged(sources.key, sources.key.layout),
                             emit_permuted(patch, mask, {0, 3, 1, 2}), zeros),
                merged(sources.value, sources.value.layout)};
  if (aligns) inputs[2] = emit_widened(patch, a, inputs[2], patch.scalar(a.type, 0), zeros);

  const Value* result =
      emit_multi_head_node(patch, a, inputs, multi_head_attributes(a, 1)).output();
  if (aligns) {
    Dims dims{a.batch, query->dim(1), a.key_heads(), a.value_head_size + 1 + zeros};
    result = emit_slice(patch, emit_regrouped(patch, result, dims), 3, 0, a.value_head_size);
    result = emit_regrouped(patch, result, {dims[0], dims[1], dims[2] * a.value_head_size});
  }
  return context_of_grouped_rows(a, result);
}

/// How far past a chunk's last query its keys must be read. The last band can be left out if each
/// query sees a key that lies far above it; a query that sees none averages all the values.
const Value* emit_reach(Patch& patch, const Attention& a, const Bands& bands) {
  const Value* all_keys = emit_sizes(patch, {a.key_length});
  if (bands.edges.back() != a.key_length - a.query_length || !provably_le(0, bands.edges.back()))
    return all_keys;
  if (single_number(bands.rows.back()) == -kInfinity)
    return emit_sizes(patch, {bands.edges.back()});
  // Without a window, all queries see the first key; with one, each sees its own.
  const Value* seen = bands.rows.end()[-2];
  if (bands.edges.size() == 1 && seen->rank() > 0) seen = emit_slice(patch, seen, -1, 0, 1);
  if (bands.edges.size() > 1 && !provably_le(bands.edges.end()[-2] + 1, bands.edges.back()))
    return all_keys;
  assume_moderate_scores(patch, a.type);
  const Value* gap = patch.add("Sub", {emit_reduced(patch, "ReduceMax", bands.rows.back()),
                                       emit_reduced(patch, "ReduceMin", seen)});
  const Value* is_hidden = patch.add("Less", {gap, patch.scalar(DType::Float, hiding_gap(a.type))});
  return patch.add("Where", {is_hidden, emit_sizes(patch, {bands.edges.back()}), all_keys});
}

const Value* emit_query_indices(Patch& patch, const Dim& count) {
  return emit_unsqueeze(patch, emit_positions(patch, 0, count), {1});
}

const Value* emit_range(Patch& patch, const Value* x, int64_t axis, const Value* start,
                        const Value* end) {
  return patch.add("Slice", {x, start, end, patch.ints({axis < 0 ? axis + x->rank() : axis})});
}

/// The bias of the queries from `start` to `end`, for the keys before `limit`.
const Value* emit_chunk_bias(Patch& patch, const Attention& a, const Bands& bands,
                             const Value* start, const Value* end, const Value* limit) {
  const Value* queries =
      emit_range(patch, emit_query_indices(patch, a.query_length), 0, start, end);
  const Value* mask = emit_from_bands(patch, a, bands, queries, [&](const Value* row) {
    const bool varies = row->rank() > 0 && row->dim(-1) != 1;
    return varies ? emit_range(patch, row, -1, patch.ints({0}), limit) : row;
  });
  const Dims least = least_bias_axes(patch, a);
  mask =
      patch.add("Expand", {mask, emit_sizes(patch, {least[0], a.group == 1 ? least[1] : 1, 1, 1})});
  return a.group == 1 ? mask
                      : patch.add("Tile", {mask, patch.ints({1, least[1].offset(), a.group, 1})});
}

/// A Loop over chunks of queries, each with its own part of the mask and only the keys it can see.
const Value* emit_chunks(Patch& patch, const Attention& a, const Bands& bands,
                         const Inputs& operands, const Attributes& attributes) {
  const Value* reach = emit_reach(patch, a, bands);
  const int64_t width = a.key_heads() * a.head_size, out = a.key_heads() * a.value_head_size;
  const auto by_position = [&](const Dim& count, int64_t features) {
    return a.group == 1 ? Dims{a.batch, count, features} : Dims{a.batch, a.group, count, features};
  };
  const auto regrouped = [&](const Value* x, const Ints& target) {
    return a.group == 1 ? x : patch.add("Reshape", {x, patch.ints(target)});
  };
  const Value* queries = emit_regrouped(patch, operands[0], by_position(a.query_length, width));

  const auto step = [&](const Inputs& state) {
    const Value *start = state[0], *end = patch.add("Add", {start, patch.ints({kChunk})});
    const Value* limit = patch.add("Add", {end, reach});
    const Inputs inputs{regrouped(emit_range(patch, queries, -2, start, end), {0, -1, width}),
                        emit_range(patch, operands[1], -2, patch.ints({0}), limit),
                        emit_range(patch, operands[2], -2, patch.ints({0}), limit),
                        nullptr,
                        nullptr,
                        emit_chunk_bias(patch, a, bands, start, end, limit)};
    const Value* chunk = emit_multi_head_node(patch, a, inputs, attributes).output();
    return Inputs{end, emit_concat(patch, {state[1], regrouped(chunk, {0, a.group, -1, out})}, -2)};
  };
  const Value* count = emit_size(patch, floor_div(a.query_length + (kChunk - 1), kChunk));
  const Value* nothing = emit_expand(patch, patch.scalar(a.type, 0), by_position(0, out));
  const Value* result = emit_loop(patch, count, {patch.ints({0}), nothing}, step)[1];
  // The Loop hides its result's length. A Reshape that stated it would be dropped as needless.
  result = patch.add("Gather", {result, emit_positions(patch, 0, a.query_length)},
                     {{"axis", result->rank() - 2}});
  return regrouped(result, {0, -1, out});
}

/// Stays outside the If, where all layers share it, and so has no more rows than a chunk.
const Value* emit_short_bias(Patch& patch, const Attention& a, const Bands& bands) {
  const Dim queries = min_of(a.query_length, kChunk);
  const Value* indices = bands.edges.empty() ? nullptr : emit_query_indices(patch, queries);
  return emit_bias(patch, a, emit_from_bands(patch, a, bands, indices, std::identity()), queries);
}

/// Whether one more copy of the keys is cheap beside the rest, even for a single query.
bool has_fresh_keys(const Attention& a) {
  const View keys = a.key.view(true);
  const auto plan = plan_layout(*keys.source->shape, heads_merged(keys.layout));
  return a.query_length == a.key_length ||
         (keys.source->producer() && plan && plan->permutation.empty());
}

}  // namespace

bool gains_from_linear_form(const Patch& patch, const Attention& a, const Masking& masking) {
  if (!masking.edges || masking.depends_on_scores() || patch.opset() < kMinOpset ||
      provably_le(a.query_length, kFewTokens) || provably_le(a.key_length, kFewTokens))
    return false;
  return patch.target().prefers(masking.edges->empty() ? "attention-without-bias"
                                                       : "attention-in-chunks");
}

Context emit_linear(Patch& patch, const Attention& described, const Masking& masking) {
  const Attention a = within_branch(described);
  Bands bands = emit_bands(patch, a, masking);
  const bool is_key_mask = bands.edges.empty();
  bands.rows[0] =
      emit_refusing_empty(patch, bands.rows[0], is_key_mask ? a.token_counts() : Dims{a.batch});
  if (is_key_mask && has_fresh_keys(a))
    return emit_mask_as_feature(patch, a, masking, bands.rows[0]);

  const Sources sources = emit_sources(patch, a, masking);
  const Inputs operands = emit_multi_head_operands(patch, a, sources);
  const Attributes attributes = multi_head_attributes(a, sources.scale);
  const auto many = [&] {
    return is_key_mask ? emit_mask_as_feature(patch, a, masking, bands.rows[0]).value
                       : emit_chunks(patch, a, bands, operands, attributes);
  };
  const auto few = [&] {
    Inputs inputs = operands;
    inputs.insert(inputs.end(), {nullptr, nullptr, emit_short_bias(patch, a, bands)});
    return emit_multi_head_node(patch, a, inputs, attributes).output();
  };
  Inputs data = source_values(a);
  data.insert(data.end(), operands.begin(), operands.end());
  const Value* is_long =
      patch.add("Greater", {emit_size(patch, a.query_length), emit_size(patch, kChunk)});
  return context_of_grouped_rows(
      a, emit_if(patch, is_long, data, {"many_queries", many}, {"few_queries", few}));
}

}  // namespace onnx_opt::attention
