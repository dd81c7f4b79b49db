// GroupQueryAttention reads padding otherwise than the graphs do, and fails on a batch of prompts
// with a cache, so it only gets the feeds that have neither.

#include <algorithm>

#include "patterns/analysis/assumptions.hpp"
#include "patterns/attention/emitters.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

constexpr int64_t kHeadSizeUnit = 8;
constexpr int64_t kMinOpset = 11;
constexpr size_t kBiasInput = 10;

bool has_operator(const Patch& patch, const Attention& a, const Masking& masking) {
  return patch.target().has(kGrouped, a.type) && patch.opset() >= kMinOpset &&
         a.head_size % kHeadSizeUnit == 0 && a.head_size == a.value_head_size &&
         !masking.depends_on_scores() && !provably_le(a.query_length + 1, a.key_length);
}

/// Whether some feed may be a plain prompt of more than `queries` tokens that fits any window.
bool may_fit(const Attention& a, const Masking& masking, int64_t queries) {
  const Dim past = a.key_length - a.query_length;
  if (!masking.edges || masking.edges->empty() || masking.edges->back() != past) return false;
  const Dims& edges = *masking.edges;
  const bool passes_window = edges.size() > 1 && provably_le(1, edges.end()[-2] + a.query_length);
  return !passes_window && !provably_le(a.query_length, queries);
}

bool is_fixed(const Value* value) {
  return !value || value->constant ||
         (value->producer() && std::ranges::all_of(value->producer()->inputs(), is_fixed));
}

/// Whether some feed may put all of `row` into `wanted`.
bool may_lie_in(const Value& row, const Interval& wanted) {
  const Interval range = interval_of(row);
  return is_fixed(&row) ? wanted.low <= range.low && range.high <= wanted.high
                        : wanted.low <= range.high && range.low <= wanted.high;
}

/// `facts`, and that the feed is one that the operator takes: with no past, and not empty, on which
/// it would end the process. Null if nothing is left to check.
const Value* emit_all_hold(Patch& patch, const Attention& a, Inputs facts) {
  const auto size = [&](const Dim& dim) { return emit_size(patch, dim); };
  if (a.key_length != a.query_length)
    facts.push_back(patch.add("Equal", {size(a.key_length), size(a.query_length)}));
  if (!a.batch.is_constant()) facts.push_back(patch.add("Greater", {size(a.batch), size(0)}));
  const Value* all = nullptr;
  for (const Value* fact : facts) all = all ? patch.add("And", {all, fact}) : fact;
  return all;
}

const Value* emit_is_plain_prompt(Patch& patch, const Attention& a, const Bands& bands,
                                  int64_t queries) {
  const auto size = [&](const Dim& dim) { return emit_size(patch, dim); };
  const auto number = [&](double value) { return patch.scalar(DType::Float, value); };
  const Value* seen = patch.add("Abs", {bands.rows.end()[-2]});
  Inputs facts{patch.add("Greater", {size(a.query_length), size(queries)}),
               patch.add("Equal", {emit_reduced(patch, "ReduceMax", seen), number(0)}),
               patch.add("Less", {emit_reduced(patch, "ReduceMax", bands.rows.back()),
                                  number(hiding_gap(a.type))})};
  if (bands.edges.size() > 1)
    facts.push_back(patch.add("Less", {size(bands.edges.end()[-2] + a.query_length), size(1)}));
  return emit_all_hold(patch, a, std::move(facts));
}

Context emit_node(Patch& patch, const Attention& a, const Masking& masking, bool causal) {
  const Sources sources = emit_sources(patch, a, masking);
  Inputs inputs;
  for (const View* view : {&sources.query, &sources.key, &sources.value})
    inputs.push_back(emit_operand(patch, a, *view, heads_merged(view->layout)));
  const auto int32 = [&](const Dim& dim) {
    return emit_cast(patch, emit_size(patch, dim), DType::Int32);
  };
  // The If has no test of the batch where the input model fails on an empty one too.
  const Value* last =
      emit_refusing_empty(patch, int32(a.query_length - 1), {a.batch}, "empty-grouped-attention");
  inputs.insert(inputs.end(),
                {nullptr, nullptr, emit_expand(patch, last, {a.batch}), int32(a.query_length)});
  Attributes attributes{{"num_heads", a.heads},
                        {"kv_num_heads", a.key_heads()},
                        {"scale", scale_attribute(sources.scale)}};
  if (masking.cap != 0) attributes.push_back({"softcap", scale_attribute(masking.cap)});
  if (!causal) attributes.push_back({"causal", int64_t{0}});
  if (!causal && !masking.bias_steps.empty()) {
    const Value* mask = emit_capped(patch, emit_mask(patch, a, masking.bias_steps));
    inputs.resize(kBiasInput);
    inputs.push_back(emit_full_matrices(patch, mask, {1, 1, a.query_length, a.key_length}));
  }
  return {patch.add_node(kGrouped, inputs, attributes, 3).output(), heads_split(a.context_dims())};
}

}  // namespace

std::optional<Context> emit_grouped_query(Patch& patch, const Attention& a, const Masking& masking,
                                          int64_t queries, Emitter otherwise) {
  if (!has_operator(patch, a, masking) || !may_fit(a, masking, queries)) return std::nullopt;
  const Bands bands = emit_bands(patch, a, masking);
  if (!may_lie_in(*bands.rows.end()[-2], {0, 0}) ||
      !may_lie_in(*bands.rows.back(), {.high = hiding_gap(a.type)}))
    return std::nullopt;
  assume_moderate_scores(patch, a.type);
  return emit_either(
      patch, a, emit_is_plain_prompt(patch, a, bands, queries),
      [&] { return emit_node(patch, a, masking, true); },
      [&] { return otherwise(patch, within_branch(a), masking); },
      otherwise == emit_unfused ? kUnfusedBranch : "general_attention");
}

std::optional<Context> emit_grouped_query_with_bias(Patch& patch, const Attention& a,
                                                    const Masking& masking) {
  if (!has_operator(patch, a, masking) || masking.needs_check() ||
      !patch.target().allows("grouped-attention-not-causal") ||
      !provably_le(a.query_length, a.key_length))
    return std::nullopt;
  const auto fused = [&] { return emit_node(patch, a, masking, false); };
  const Value* fits = emit_all_hold(patch, a, {});
  if (!fits) return fused();
  return emit_either(
      patch, a, fits, fused, [&] { return emit_unfused(patch, a, masking); }, kUnfusedBranch);
}

}  // namespace onnx_opt::attention
