// The choices here follow measurements of ONNX Runtime's CPU kernels; see docs/attention.md.

#include <algorithm>
#include <utility>

#include "patterns/analysis/assumptions.hpp"
#include "patterns/attention/emitters.hpp"
#include "patterns/attention/projection.hpp"
#include "patterns/attention/variants.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

// MultiHeadAttention without a mask takes a tiled path, which gains on many keys and small heads
// and loses on large heads.
constexpr int64_t kMaxTiledHeadSize = 128;
constexpr int64_t kMinTiledKeys = 256;
// Where chunks of queries are the alternative, GroupQueryAttention only gains on long prompts.
constexpr int64_t kMinGroupedQueries = 512;

bool gains_from_tiling(const Attention& a, const Masking& masking) {
  return masking.bias_steps.empty() && a.head_size <= kMaxTiledHeadSize &&
         !provably_le(a.key_length, kMinTiledKeys);
}

bool read_same_rows(const Projections& parts) {
  return std::ranges::all_of(parts, [&](const Projection& part) {
    return part.rows.source == parts[0].rows.source && part.rows.layout == parts[0].rows.layout;
  });
}

bool is_unidirectional(const Patch& patch, const Attention& a, const Masking& masking) {
  return masking.is_causal && a.group == 1 && (a.cache || a.query_length == a.key_length) &&
         patch.target().allows("unidirectional");
}

/// Null if there is none, or if `attributes` can say it.
const Value* emit_mask_or_attribute(Patch& patch, const Attention& a, const Masking& masking,
                                    Attributes& attributes) {
  if (masking.bias_steps.empty()) return nullptr;
  if (!is_unidirectional(patch, a, masking))
    return emit_capped(patch, emit_mask(patch, a, masking.bias_steps));
  assume_moderate_scores(patch, a.type);
  attributes.push_back({"unidirectional", int64_t{1}});
  return nullptr;
}

/// One node for the projections and the attention. It runs on empty inputs too.
Context emit_packed(Patch& patch, const Attention& a, const Masking& masking,
                    const Projections& parts) {
  Attributes attributes =
      multi_head_attributes(a, masking.scale * parts[0].rows.scale * parts[1].rows.scale);
  if (a.value_head_size != a.head_size) {
    const int64_t width = a.heads * a.head_size;
    attributes.push_back({"qkv_hidden_sizes", Ints{width, width, a.heads * a.value_head_size}});
  }
  // The bias is optional in the schema, but the kernel crashes without one.
  Inputs inputs{emit_operand(patch, a, parts[0].rows, parts[0].rows.layout),
                emit_weight(patch, parts), emit_projection_bias(patch, parts)};
  if (const Value* mask = emit_mask_or_attribute(patch, a, masking, attributes))
    inputs.insert(inputs.end(), {nullptr, nullptr, emit_bias(patch, a, mask, a.query_length)});
  return context_of_grouped_rows(a, patch.add(kPacked, inputs, attributes));
}

/// Whether to compute the operands by new products, with their biases left to the fused operator.
/// A packed weight is only cut up if that saves rearranging its results.
bool is_worth_projecting(const Projections& parts, const Sources& sources) {
  const auto is_ready = [](const View* view) {
    return layout_cost(*view->source, heads_merged(view->layout)) == 0;
  };
  return std::ranges::all_of(parts, &Projection::takes_all_columns) ||
         !std::ranges::all_of(std::array{&sources.query, &sources.key, &sources.value}, is_ready);
}

Inputs emit_projected(Patch& patch, const Attention& a, const Projections& parts) {
  Inputs inputs;
  for (const Projection& part : parts) {
    const Value* rows = emit_operand(patch, a, part.rows, part.rows.layout);
    inputs.push_back(patch.add("MatMul", {rows, emit_weight(patch, {&part, 1})}));
  }
  if (std::ranges::any_of(parts, [](const Projection& part) { return part.bias; }))
    inputs.push_back(emit_projection_bias(patch, parts));
  return inputs;
}

Context emit_multi_head(Patch& patch, const Attention& a, const Masking& masking,
                        std::optional<Projections> parts) {
  const Sources sources = emit_sources(patch, a, masking);
  const bool projects = parts && is_worth_projecting(*parts, sources);
  double scale = !projects ? sources.scale
                           : masking.scale * (*parts)[0].rows.scale *
                                 (a.cache ? a.key.view(true).scale : (*parts)[1].rows.scale);
  if (projects && a.scales_queries)
    parts->front().factor = scale_attribute(std::exchange(scale, 1));
  Attributes attributes = multi_head_attributes(a, scale);
  Inputs inputs =
      projects ? emit_projected(patch, a, *parts) : emit_multi_head_operands(patch, a, sources);
  inputs.resize(6);
  if (const Value* mask = emit_mask_or_attribute(patch, a, masking, attributes)) {
    inputs[5] = emit_bias(patch, a, emit_refusing_empty(patch, mask, {a.batch}), a.query_length);
  } else {
    const Value*& smallest = inputs[inputs[3] ? 3 : 0];
    smallest = emit_refusing_empty(patch, smallest, a.token_counts());
  }
  if (a.cache)
    inputs.insert(inputs.end(), {a.cache->key_concat->input(0), a.cache->value_concat->input(0)});
  // Declaring the present outputs, even unused, turns the tiled path off.
  const bool avoids_tiling = masking.bias_steps.empty() && a.head_size > kMaxTiledHeadSize &&
                             a.head_size == a.value_head_size && inputs[1]->rank() == 3;
  const Node& fused =
      emit_multi_head_node(patch, a, inputs, attributes, a.cache || avoids_tiling ? 3 : 1);
  if (a.cache) replace_presents(patch, *a.cache, fused);
  return context_of_grouped_rows(a, fused.output());
}

Context emit_for_any_feed(Patch& patch, const Attention& a, const Masking& masking) {
  return (gains_from_linear_form(patch, a, masking) ? emit_linear : emit_single_node)(patch, a,
                                                                                      masking);
}

}  // namespace

Context emit_single_node(Patch& patch, const Attention& described, const Masking& masking) {
  Attention a = described;
  // The kernel cannot join the cache of grouped heads, or of values with a head size of their own.
  if (a.group > 1 || a.value_head_size != a.head_size) a.cache.reset();

  std::optional<Projections> parts;
  if (a.takes_projections && a.group == 1)
    parts = a.cache ? find_projections(a, a.cache->new_key, a.cache->new_value)
                    : find_projections(a, a.key, a.value);
  const bool can_pack = parts && !a.cache && read_same_rows(*parts);
  if (can_pack && (is_vae_attention(a, masking) || !gains_from_tiling(a, masking)))
    return emit_packed(patch, a, masking, *parts);
  return emit_multi_head(patch, a, masking, std::move(parts));
}

Context emit_contrib(Patch& patch, const Attention& a, const Masking& masking) {
  const Target& target = patch.target();
  if (!target.has(kMultiHead, a.type))
    throw Declined(decline("element-type", "{} has no fused attention for {}", target.name(),
                           dtype_name(a.type))
                       .advise("export in float32 or float16"));
  const bool has_chunks = target.prefers("attention-in-chunks");
  if (target.prefers("grouped-attention") &&
      (has_chunks || !is_unidirectional(patch, a, masking))) {
    const int64_t queries = has_chunks ? kMinGroupedQueries : 1;
    if (auto context = emit_grouped_query(patch, a, masking, queries, emit_for_any_feed))
      return *context;
  }
  return emit_for_any_feed(patch, a, masking);
}

}  // namespace onnx_opt::attention
