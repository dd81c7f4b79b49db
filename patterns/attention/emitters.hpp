#pragma once

#include "patterns/attention/masking.hpp"

namespace onnx_opt::attention {

/// com.microsoft.Attention or MultiHeadAttention, whichever ONNX Runtime runs faster.
Outcome emit_contrib(Patch& patch, const Attention& a, const Masking& masking);
/// The standard Attention of opset 23.
Outcome emit_standard(Patch& patch, const Attention& a, const Masking& masking);

// What both emitters do.

/// The operands that a fused operator reads, each as [batch, heads, length, head size].
struct Sources {
  View query, key, value;
  double scale;
};
/// With `new_tokens`, the keys and values are those that are appended to the cache.
Sources emit_sources(Patch& patch, const Attention& a, const Masking& masking, bool new_tokens);
/// The view in the block's type, and for its whole batch.
const Value* emit_operand(Patch& patch, const Attention& a, const View& view, const Layout& layout);
/// Replaces the block's result, and the Reshapes and Transposes after it, with `fused`, which
/// `by_head` shows as [batch, heads, queries, head size].
Outcome replace_context(Patch& patch, const Attention& a, const Value* fused,
                        const Layout& by_head);
/// A dense [batch, queries, heads * head size] as [batch, heads, queries, head size].
Layout merged_result_layout(const Attention& a);
/// Replaces the cache's Concats with results 1 and 2 of `fused`.
void replace_presents(Patch& patch, const Cache& cache, const Node& fused);
/// Declines a scale that a float attribute cannot hold. A 0 would mean the default.
std::optional<Outcome> scale_objection(double scale);

}  // namespace onnx_opt::attention
