#include "patterns/analysis/assumptions.hpp"
#include "patterns/attention/emitters.hpp"
#include "patterns/attention/variants.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace attention {
namespace {

/// Whether the block may run one float32 query for each head against keys of earlier runs.
bool decodes(const Attention& a) {
  return (a.cache || a.key.view(true).source->is_input()) && a.group == 1 &&
         a.query.value->dtype == DType::Float && !provably_le(2, a.query_length);
}

/// Of the fused operators, only GroupQueryAttention has a soft cap that comes before the mask.
Context emit_soft_capped(Patch& patch, const Attention& a, const Masking& masking) {
  const Target& target = patch.target();
  if (!target.has(kGrouped, a.type) || !target.allows("grouped-attention-softcap"))
    throw Declined(
        decline("soft-cap", "{} has no attention with a soft cap", target.name())
            .advise("add --target onnxruntime-cpu:1.20 if you run that or a later release"));
  if (auto context = emit_grouped_query(patch, a, masking, 1, emit_unfused)) return *context;
  if (auto context = emit_grouped_query_with_bias(patch, a, masking)) return *context;
  throw Declined(decline("soft-cap",
                         "{} has no attention with a soft cap for this mask and these sizes",
                         target.name())
                     .advise("export with a causal mask, or add --target onnxruntime-cpu:1.32"));
}

Context emit_block(Patch& patch, const Attention& a, const Masking& masking) {
  if (masking.cap != 0) return emit_soft_capped(patch, a, masking);
  const Emitter fused = patch.target().prefers("contrib-attention") ? emit_contrib : emit_standard;
  return masking.needs_check() ? emit_checked(patch, a, masking, fused) : fused(patch, a, masking);
}

/// Replaces the block's result, and the Reshapes and Transposes after it.
Outcome replace_context(Patch& patch, const Attention& a, const Context& context) {
  const Value& old = *a.block.context.node->output();
  const Layout oriented =
      a.block.context_swapped ? context.by_head.transposed({0, 1, 3, 2}) : context.by_head;
  const std::optional<Layout> layout = oriented.reshaped(*old.shape);
  if (!layout) return decline("heads-unaligned", "'{}' does not line up with the heads", old.name);
  const Rearranged end = follow_layout(old, *layout);
  const Value* result =
      emit_scaled(patch, emit_cast(patch, context.value, old.dtype), a.block.context.scale);
  return patch.replace(end.value, emit_layout(patch, result, end.layout));
}

Outcome fuse(const Node& softmax, Patch& patch) {
  if (softmax.graph().name == kUnfusedBranch) return no_match();
  std::optional<SoftmaxBlock> block = find_softmax_block(softmax);
  if (!block) return no_match();
  Attention a = describe(std::move(*block));
  const Masking masking = find_masking(a);

  if (is_vae_attention(a, masking)) patch.count_as("vae-attention");
  if (is_gpt_attention(a, masking)) patch.count_as("gpt-attention");
  if (a.value.dims[2] != a.key_length) patch.assume(kMaskWithinKeys);
  a.scales_queries = decodes(a) && patch.target().prefers("unit-attention-scale");
  if (!masking.key_steps.empty()) a.cache.reset();
  a.takes_projections = masking.row_steps.empty() && masking.key_steps.empty() && !a.needs_casts();
  patch.known_to_pay();
  return replace_context(patch, a, emit_block(patch, a, masking));
}

}  // namespace
}  // namespace attention

Rules attention_rules() {
  return {{"attention",
           "Fuses a Softmax between two products, with its scale, masks, cache, grouped heads and "
           "projections",
           op("Softmax", {any()}), attention::fuse, kRegroups, kFusion}};
}

}  // namespace onnx_opt
