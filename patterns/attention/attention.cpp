#include "patterns/analysis/assumptions.hpp"
#include "patterns/attention/emitters.hpp"
#include "patterns/attention/variants.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace attention {
namespace {

constexpr int64_t kStandardAttentionOpset = 23;

Outcome emit_for_target(Patch& patch, const Attention& a, const Masking& masking) {
  if (patch.target() == Target::Onnx) {
    if (patch.opset() >= kStandardAttentionOpset) return emit_standard(patch, a, masking);
    return decline("needs-opset-23", "opset {} has no Attention operator", patch.opset())
        .advise("pass --opset 23, or use --target onnxruntime");
  }
  for (const Dim& size : {a.batch, a.query_length, a.cache ? Dim(1) : a.key_length})
    patch.assume_positive(size, "fused attention");
  return emit_contrib(patch, a, masking);
}

Outcome fuse(const Match& m, Patch& patch) {
  OrDecline<SoftmaxBlock> block = find_softmax_block(m.root());
  if (const auto* outcome = std::get_if<Outcome>(&block)) return *outcome;
  const OrDecline<Attention> described = describe(std::get<SoftmaxBlock>(std::move(block)));
  if (const auto* outcome = std::get_if<Outcome>(&described)) return *outcome;
  const auto& a = std::get<Attention>(described);
  const OrDecline<Masking> found = find_masking(a);
  if (const auto* outcome = std::get_if<Outcome>(&found)) return *outcome;
  const auto& masking = std::get<Masking>(found);

  if (is_vae_attention(a, masking)) patch.count_as("vae-attention");
  if (is_gpt_attention(a, masking)) patch.count_as("gpt-attention");
  if (!masking.assumption.empty()) patch.assume(masking.assumption);
  if (a.value.dims[2] != a.key_length) patch.assume(kMaskWithinKeys);
  return emit_for_target(patch, a, masking);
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
