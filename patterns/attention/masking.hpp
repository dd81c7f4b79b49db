#pragma once

// A fused operator computes softmax(scale * Q K' + bias) V. This brings whatever else the graph
// does to the scores into that form.

#include <optional>
#include <vector>

#include "patterns/analysis/interval.hpp"
#include "patterns/attention/description.hpp"

namespace onnx_opt::attention {

using Steps = std::vector<ScoreStep>;

/// A term below this cannot cancel a fill that swallows the scores.
inline constexpr double kMaxLift = 1e18;

struct Masking {
  /// Of the scores, without the scales found on the way to the queries and keys.
  double scale = 1;
  /// If not 0, the scaled scores s become `cap * tanh(s / cap)` before the bias is added.
  double cap = 0;
  /// The steps that make up the bias, with the scales that follow them. Empty if there is no bias.
  Steps bias_steps;
  /// Steps that multiply whole rows or columns of scores, and so may multiply queries or keys.
  Steps row_steps, key_steps;
  /// Steps whose effect differs from the bias where they lower a score. That does no harm on a feed
  /// where those keys get no weight either way.
  Steps inexact_steps;
  /// What the masked scores are clamped to, which is left out on the same condition.
  double floor = -kInfinity;
  /// Terms that follow a fill and may be large enough to cancel it. The score that the fill
  /// replaced would then count again.
  Steps lifting_steps;
  /// Whether the bias hides exactly the keys after each query's own position, and does nothing
  /// else.
  bool is_causal = false;
  /// The edges of the bias, if it falls into bands; see patterns/analysis/bands.hpp.
  std::optional<Dims> edges;

  bool depends_on_scores() const { return !inexact_steps.empty() || floor != -kInfinity; }
  bool needs_check() const { return depends_on_scores() || !lifting_steps.empty(); }
};

/// Throws Declined if there is no such form.
Masking find_masking(const Attention& a);

}  // namespace onnx_opt::attention
