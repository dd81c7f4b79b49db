// The choices here follow measurements of ONNX Runtime's CPU kernels; see docs/attention.md.

#include <algorithm>

#include "patterns/attention/emitters.hpp"
#include "patterns/attention/projection.hpp"
#include "patterns/attention/variants.hpp"
#include "rewrite/emit_view.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt::attention {
namespace {

constexpr std::string_view kPacked = "com.microsoft.Attention";
constexpr std::string_view kMultiHead = "com.microsoft.MultiHeadAttention";

// MultiHeadAttention without a mask takes a tiled path, which gains on many keys and small heads
// and loses on large heads.
constexpr int64_t kMaxTiledHeadSize = 128;
constexpr int64_t kMinTiledKeys = 256;

Attributes attributes_for(int64_t heads, double scale, bool unidirectional) {
  Attributes attributes{{"num_heads", heads}, {"scale", static_cast<float>(scale)}};
  if (unidirectional) attributes.push_back({"unidirectional", int64_t{1}});
  return attributes;
}

bool gains_from_tiling(const Attention& a, const Masking& masking) {
  return masking.bias_steps.empty() && a.head_size <= kMaxTiledHeadSize &&
         !provably_le(a.key_length, kMinTiledKeys);
}

bool read_same_rows(const Projections& parts) {
  return std::ranges::all_of(parts, [&](const Projection& part) {
    return part.rows.source == parts[0].rows.source && part.rows.layout == parts[0].rows.layout;
  });
}

/// One node for the projections and the attention.
Outcome emit_packed(Patch& patch, const Attention& a, const Masking& masking,
                    const Projections& parts) {
  const double scale = masking.scale * parts[0].rows.scale * parts[1].rows.scale;
  if (auto outcome = scale_objection(scale)) return *outcome;
  Attributes attributes = attributes_for(a.heads, scale, masking.is_causal);
  if (a.value_head_size != a.head_size) {
    const int64_t width = a.heads * a.head_size;
    attributes.push_back({"qkv_hidden_sizes", Ints{width, width, a.heads * a.value_head_size}});
  }
  // The bias is optional in the schema, but the kernel crashes without one.
  const Inputs inputs{emit_operand(patch, a, parts[0].rows, parts[0].rows.layout),
                      emit_weight(patch, parts),
                      emit_projection_bias(patch, parts),
                      nullptr,
                      nullptr,
                      masking.is_causal ? nullptr : emit_bias(patch, a, masking, false)};
  return replace_context(patch, a, patch.add(kPacked, inputs, attributes), merged_result_layout(a));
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
  const bool has_bias = std::ranges::any_of(parts, [](const Projection& p) { return p.bias; });
  inputs.push_back(has_bias ? emit_projection_bias(patch, parts) : nullptr);
  return inputs;
}

/// Keys and values may come with their heads on an axis, unless a cache is to be joined to them or
/// their heads differ in size.
Inputs emit_rearranged(Patch& patch, const Attention& a, const Sources& sources,
                       const Layout& query, bool joins_cache) {
  int saved_by_merging = 0;
  for (const View* view : {&sources.key, &sources.value})
    saved_by_merging += layout_cost(*view->source, view->layout) -
                        layout_cost(*view->source, heads_merged(view->layout));
  const bool merged = joins_cache || a.value_head_size != a.head_size || saved_by_merging >= 0;
  Inputs inputs{emit_operand(patch, a, sources.query, query)};
  for (const View* view : {&sources.key, &sources.value})
    inputs.push_back(
        emit_operand(patch, a, *view, merged ? heads_merged(view->layout) : view->layout));
  inputs.push_back(nullptr);
  return inputs;
}

/// The query heads that share their keys become more rows of one head, so nothing is repeated.
Outcome emit_grouped(Patch& patch, const Attention& a, const Masking& masking) {
  const Sources sources = emit_sources(patch, a, masking, false);
  if (auto outcome = scale_objection(sources.scale)) return *outcome;
  const Dim rows = a.query_length * a.group;
  const Layout& by_query_head = sources.query.layout;
  const auto query =
      by_query_head.reshaped({by_query_head.dims().front(), a.key_heads(), rows, a.head_size});
  if (!query) return decline("heads-unaligned", "the query heads do not fall into groups");

  Inputs inputs = emit_rearranged(patch, a, sources, heads_merged(*query), false);
  inputs.insert(inputs.end(), {nullptr, emit_bias(patch, a, masking, true)});
  const Value* fused =
      patch.add(kMultiHead, inputs, attributes_for(a.key_heads(), sources.scale, false));
  const auto by_head = heads_split({a.batch, a.key_heads(), rows, a.value_head_size})
                           .reshaped({a.batch, a.heads, a.query_length, a.value_head_size});
  return replace_context(patch, a, fused, by_head.value());
}

Outcome emit_multi_head(Patch& patch, const Attention& a, const Masking& masking,
                        const std::optional<Projections>& parts) {
  const Sources sources = emit_sources(patch, a, masking, a.cache.has_value());
  const bool projects = parts && is_worth_projecting(*parts, sources);
  const double scale = !projects ? sources.scale
                                 : masking.scale * (*parts)[0].rows.scale *
                                       (a.cache ? a.key.view(true).scale : (*parts)[1].rows.scale);
  if (auto outcome = scale_objection(scale)) return *outcome;
  Inputs inputs = projects ? emit_projected(patch, a, *parts)
                           : emit_rearranged(patch, a, sources, heads_merged(sources.query.layout),
                                             a.cache.has_value());

  const bool unidirectional = masking.is_causal && (a.cache || a.query_length == a.key_length);
  inputs.insert(inputs.end(),
                {nullptr, unidirectional ? nullptr : emit_bias(patch, a, masking, false)});
  if (a.cache)
    inputs.insert(inputs.end(), {a.cache->key_concat->input(0), a.cache->value_concat->input(0)});
  // Declaring the present outputs, even unused, turns the tiled path off.
  const bool avoids_tiling = masking.bias_steps.empty() && a.head_size > kMaxTiledHeadSize &&
                             a.head_size == a.value_head_size && inputs[1]->rank() == 3;
  const Node& fused =
      patch.add_node(kMultiHead, inputs, attributes_for(a.heads, scale, unidirectional),
                     a.cache || avoids_tiling ? 3 : 1);
  Outcome outcome = replace_context(patch, a, fused.output(), merged_result_layout(a));
  if (a.cache) replace_presents(patch, *a.cache, fused);
  return outcome;
}

}  // namespace

Outcome emit_contrib(Patch& patch, const Attention& described, const Masking& masking) {
  Attention a = described;
  if (a.type != DType::Float && a.type != DType::Float16)
    return decline("element-type", "ONNX Runtime has no fused attention for {} on the CPU",
                   dtype_name(a.type))
        .advise("export in float32 or float16");
  if (a.group > 1) return emit_grouped(patch, a, masking);
  // The kernel cannot join a cache whose values have a head size of their own.
  if (a.value_head_size != a.head_size) a.cache.reset();

  std::optional<Projections> parts;
  if (masking.row_steps.empty() && !a.needs_casts())
    parts = a.cache ? find_projections(a, a.cache->new_key, a.cache->new_value)
                    : find_projections(a, a.key, a.value);
  const bool can_pack = parts && !a.cache && read_same_rows(*parts);
  if (can_pack && (is_vae_attention(a, masking) || !gains_from_tiling(a, masking)))
    return emit_packed(patch, a, masking, *parts);
  return emit_multi_head(patch, a, masking, parts);
}

}  // namespace onnx_opt::attention
