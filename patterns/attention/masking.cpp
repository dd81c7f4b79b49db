#include "patterns/attention/masking.hpp"

#include <algorithm>

#include "patterns/analysis/assumptions.hpp"
#include "patterns/analysis/bands.hpp"
#include "patterns/analysis/diagonals.hpp"

namespace onnx_opt::attention {
namespace {

using enum ScoreStep::Kind;

// A fill above this leaves the masked keys weight on ordinary scores.
constexpr double kHiding = -1000;

/// The factor by which `steps` multiply the scores.
double scale_of(std::span<const ScoreStep> steps) {
  double scale = 1;
  for (const ScoreStep& step : steps) scale *= step.kind == Scale ? step.number : 1;
  return scale;
}

bool only_scales(std::span<const ScoreStep> steps) {
  return std::ranges::count(steps, Scale, &ScoreStep::kind) == std::ssize(steps);
}

bool spans_matrix(const ScoreStep& step) {
  return step.operand->rank() >= 2 && !step.swapped &&
         step.operand->dim(-1) == step.result->dim(-1) &&
         step.operand->dim(-2) == step.result->dim(-2);
}

/// What an Add or a Select does to the scores, as a function of the diagonal.
std::optional<Diagonals> effect_of(const ScoreStep& step) {
  if (step.kind != Add && step.kind != Select) return std::nullopt;
  std::optional<Diagonals> effect = diagonals_of(*step.operand);
  if (!effect || (!effect->edges.empty() && !spans_matrix(step))) return std::nullopt;
  for (double& value : effect->values)
    value = step.kind == Add                 ? value * step.number
            : (value != 0) == step.keep_when ? 0
                                             : step.number;
  return effect;
}

/// What a step may add to a score.
Interval effect_range(const ScoreStep& step) {
  const Interval range = step.kind == Add ? interval_of(*step.operand) : Interval{0, 0};
  return step.number < 0 ? Interval{-range.high, -range.low} : range;
}

bool does_nothing(const ScoreStep& step) {
  if (step.kind == Add && interval_of(*step.operand).only_value() == 0) return true;
  const std::optional<Diagonals> effect = effect_of(step);
  return effect && effect->only_value() == 0 && (step.kind == Add || step.number != 0);
}

/// Whether the scores at this step end in an axis of queries and one of keys.
bool is_upright(const Attention& a, const ScoreStep& step) {
  return !step.swapped && step.result->rank() >= 2 && step.result->dim(-2) == a.query_length &&
         step.result->dim(-1) == a.key_length;
}

/// Whether the query heads that share their keys get the same operand.
bool is_shared_by_groups(const Attention& a, const ScoreStep& step) {
  return a.group == 1 || step.operand->rank() <= 2 ||
         (a.has_batch_axis && step.operand->dim(-3) == 1);
}

bool is_constant_along_keys(const ScoreStep& step) {
  const int64_t axis = step.swapped ? 2 : 1;
  return step.operand->rank() < axis || step.operand->dim(-axis) == 1;
}

bool depends_on_key_alone(const Attention& a, const ScoreStep& step) {
  return is_upright(a, step) && (step.operand->rank() < 2 || step.operand->dim(-2) == 1) &&
         is_shared_by_groups(a, step);
}

bool hides_the_future(const Attention& a, std::span<const ScoreStep> steps) {
  if (steps.empty() || !only_scales(steps.subspan(1))) return false;
  const std::optional<Diagonals> effect = effect_of(steps.front());
  return effect && is_upright(a, steps.front()) && provably_le(a.query_length, a.key_length) &&
         effect->edges == Dims{a.key_length - a.query_length} && effect->values[0] == 0 &&
         effect->values[1] * scale_of(steps) <= hiding_gap(a.type);
}

/// A term may have been cut to the keys' length from one that is not known; see emit_bands().
bool keeps_diagonals(const ScoreStep& step, const Dims& edges) {
  return edges.empty() || spans_matrix(step) ||
         (step.kind == Add && step.operand->dim(-2) == step.result->dim(-2) &&
          provably_le(0, edges[0]));
}

std::optional<Dims> edges_of(const Attention& a, const Steps& steps) {
  if (steps.empty()) return std::nullopt;
  Dims edges;
  for (const ScoreStep& step : steps) {
    if (!step.operand) continue;
    const std::optional<Dims> own = band_edges(*step.operand);
    if (!own || !is_upright(a, step) || !keeps_diagonals(step, *own) ||
        !is_shared_by_groups(a, step) || !merge_edges(edges, *own))
      return std::nullopt;
  }
  return edges;
}

class MaskingFinder {
 public:
  explicit MaskingFinder(const Attention& a) : a_(a) { masking_.scale = a.block.scores.scale; }

  Masking find() {
    Steps steps = a_.block.steps;
    std::erase_if(steps, does_nothing);
    for (size_t index = 0; index < steps.size(); ++index)
      take(steps[index], std::span(steps).subspan(index + 1));
    masking_.is_causal = hides_the_future(a_, masking_.bias_steps);
    masking_.edges = edges_of(a_, masking_.bias_steps);
    return masking_;
  }

 private:
  using Later = std::span<const ScoreStep>;

  bool has_bias() const { return !masking_.bias_steps.empty(); }

  void take(const ScoreStep& step, Later later) {
    if (step.kind == Multiply) return take_factor(step, later);
    if (step.kind == Tanh) return take_cap(later);
    if (step.kind == Floor && step.number > kAbsorbing) return take_clamp(step, later);
    if (step.kind == Select) take_selection(step, later);
    if (step.kind == Scale) masking_.scale *= step.number;
    if (has_bias() || step.kind == Add || step.kind == Select) masking_.bias_steps.push_back(step);
  }

  void take_cap(Later later) {
    if (has_bias() || masking_.cap != 0 || scale_of(later) < 0)
      throw Declined(decline("not-linear", "the scores pass through a Tanh that is no soft cap")
                         .advise("cap the scores once, before they are masked"));
    masking_.cap = scale_of(later);
  }

  void take_clamp(const ScoreStep& step, Later later) {
    if (step.number * scale_of(later) > kHiding || step.number > 0 || !only_scales(later))
      throw Declined(decline("clamped", "the scores are clamped at {:g}", step.number)
                         .advise("export without the clamp"));
    masking_.floor = step.number * scale_of(later);
  }

  /// A fill like -10000 does not absorb the score, so adding it only equals selecting it once that
  /// score is 0.
  void take_selection(const ScoreStep& step, Later later) {
    const double fill = step.number * scale_of(later);
    if (fill > kHiding)
      throw Declined(
          decline("fill-too-high", "masked scores are set to {:g}, which leaves them weight", fill)
              .advise("mask with the lowest finite float"));
    if (step.number > kAbsorbing) return list_for_factor(step).push_back(step);
    for (const ScoreStep& other : later) {
      if (effect_range(other).high > kMaxLift && !is_made_of_products(*other.operand))
        masking_.lifting_steps.push_back(other);
    }
  }

  /// As in `scores * mask - 10000 * (1 - mask)`.
  void take_factor(const ScoreStep& step, Later later) {
    if (has_bias() || masking_.cap != 0)
      throw Declined(
          decline("multiplied", "the masked scores are multiplied by '{}'", step.operand->name)
              .advise("apply the factor before the mask"));
    const auto may_hide = [](const ScoreStep& other) { return effect_range(other).low <= kHiding; };
    Steps& list = list_for_factor(step);
    if (&list == &masking_.inexact_steps && std::ranges::none_of(later, may_hide))
      throw Declined(decline("multiplied",
                             "the scores are multiplied by '{}', which varies with query and key",
                             step.operand->name)
                         .advise("merge the masks into one that is added to the scores"));
    list.push_back(step);
  }

  Steps& list_for_factor(const ScoreStep& step) {
    if (is_constant_along_keys(step)) return masking_.row_steps;
    return depends_on_key_alone(a_, step) ? masking_.key_steps : masking_.inexact_steps;
  }

  const Attention& a_;
  Masking masking_;
};

}  // namespace

Masking find_masking(const Attention& a) { return MaskingFinder(a).find(); }

}  // namespace onnx_opt::attention
