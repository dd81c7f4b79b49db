#pragma once

// The forms that a block can take; docs/attention.md says when each is chosen, and why.

#include <functional>
#include <string_view>

#include "patterns/attention/masks.hpp"

namespace onnx_opt::attention {

inline constexpr std::string_view kPacked = "com.microsoft.Attention";
inline constexpr std::string_view kMultiHead = "com.microsoft.MultiHeadAttention";
inline constexpr std::string_view kGrouped = "com.microsoft.GroupQueryAttention";
/// The name of a branch that keeps a block unfused, for the feeds that its fused form gets wrong.
inline constexpr std::string_view kUnfusedBranch = "unfused_attention";

/// What a block computes.
struct Context {
  const Value* value;
  /// Shows `value` as [batch, heads, queries, head size].
  Layout by_head;
};
using Emitter = Context (*)(Patch&, const Attention&, const Masking&);

/// The com.microsoft operator that is right and fastest on the target.
Context emit_contrib(Patch& patch, const Attention& a, const Masking& masking);
/// One Attention or MultiHeadAttention node, with the whole mask as its bias.
Context emit_single_node(Patch& patch, const Attention& a, const Masking& masking);
/// The standard Attention of opset 23.
Context emit_standard(Patch& patch, const Attention& a, const Masking& masking);

/// Whether emit_linear() applies, and there may be enough tokens for it to matter.
bool gains_from_linear_form(const Patch& patch, const Attention& a, const Masking& masking);
/// MultiHeadAttention in memory that is linear in the length.
Context emit_linear(Patch& patch, const Attention& a, const Masking& masking);

/// GroupQueryAttention on feeds of more than `queries` tokens, without padding or earlier tokens,
/// and `otherwise` on the others. Absent if there can be no such feed.
std::optional<Context> emit_grouped_query(Patch& patch, const Attention& a, const Masking& masking,
                                          int64_t queries, Emitter otherwise);
/// The same with any mask as its bias, and emit_unfused() on feeds with earlier tokens.
std::optional<Context> emit_grouped_query_with_bias(Patch& patch, const Attention& a,
                                                    const Masking& masking);

/// Two products and a Softmax.
Context emit_unfused(Patch& patch, const Attention& a, const Masking& masking);
/// `fused` on the feeds for which it is proved right at run time, and else emit_unfused().
Context emit_checked(Patch& patch, const Attention& a, const Masking& masking, Emitter fused);

// What the emitters share.

/// The operands that a fused operator reads, each as [batch, heads, length, head size].
struct Sources {
  View query, key, value;
  double scale;
};
/// If the block has a cache, the keys and values are those that are appended to it.
Sources emit_sources(Patch& patch, const Attention& a, const Masking& masking);
/// The view in the block's type, and for its whole batch.
const Value* emit_operand(Patch& patch, const Attention& a, const View& view, const Layout& layout);
/// The queries, keys and values of MultiHeadAttention.
Inputs emit_multi_head_operands(Patch& patch, const Attention& a, const Sources& sources);
/// The inputs are `given` in the operator's order.
const Node& emit_multi_head_node(Patch& patch, const Attention& a, const Inputs& given,
                                 const Attributes& attributes, size_t results = 1);
/// num_heads, which counts the key heads, and scale.
Attributes multi_head_attributes(const Attention& a, double scale);
/// Declines a scale that a float attribute cannot hold. A 0 would mean the default.
float scale_attribute(double scale);

/// The query heads that share their keys as more rows of one head, so that nothing is repeated:
/// [batch, key heads, group * queries, head size].
Layout grouped_rows(const Attention& a, const Layout& by_head);
/// The result of an operator that had its queries so, with its heads merged.
Context context_of_grouped_rows(const Attention& a, const Value* result);

/// The block as a branch may emit it, without taking in its cache or its projections.
Attention within_branch(Attention a);
/// The values from which emit_sources() starts.
Inputs source_values(const Attention& a);
/// An If that takes one of two forms of the block.
Context emit_either(Patch& patch, const Attention& a, const Value* condition,
                    const std::function<Context()>& when_true,
                    const std::function<Context()>& when_false,
                    std::string_view false_name = "general_attention");

/// A float32 scalar: the result of a reduction like "ReduceMax" over all of `x`.
const Value* emit_reduced(Patch& patch, std::string_view reduction, const Value* x);
/// Replaces the cache's Concats with results 1 and 2 of `fused`.
void replace_presents(Patch& patch, const Cache& cache, const Node& fused);

}  // namespace onnx_opt::attention
