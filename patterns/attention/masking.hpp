#pragma once

// A fused operator computes softmax(scale * Q K' + bias) V. This brings whatever else the graph
// does to the scores into that form.

#include "patterns/attention/description.hpp"

namespace onnx_opt::attention {

struct Masking {
  /// Of the scores, without the scales found on the way to the queries and keys.
  double scale = 1;
  /// The steps that make up the bias, with the scales that follow them. Empty if there is no bias.
  std::vector<ScoreStep> bias_steps;
  /// Steps that multiply each row of queries instead; see emit_row_factor().
  std::vector<ScoreStep> row_steps;
  /// Whether the bias hides exactly the keys after each query's own position, and does nothing
  /// else.
  bool is_causal = false;
  /// What this form takes for granted, if anything.
  std::string assumption;
};

OrDecline<Masking> find_masking(const Attention& a);

/// [batch or 1, heads or 1, queries, keys]. With `rows_of_groups`, the heads of each group follow
/// each other along the queries: [batch or 1, key heads or 1, group * queries, keys].
const Value* emit_bias(Patch& patch, const Attention& a, const Masking& masking,
                       bool rows_of_groups);
/// What to multiply [batch, heads, queries, head size] by.
const Value* emit_row_factor(Patch& patch, const Attention& a, const Masking& masking);

}  // namespace onnx_opt::attention
