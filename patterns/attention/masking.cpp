#include "patterns/attention/masking.hpp"
#include "patterns/analysis/assumptions.hpp"

#include <algorithm>

#include "ir/operands.hpp"
#include "patterns/analysis/diagonals.hpp"
#include "patterns/analysis/interval.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt::attention {
namespace {

using enum ScoreStep::Kind;

// Adding a score to a float32 below this leaves it as it is, so adding it equals selecting it.
constexpr double kAbsorbing = -1e15;
// A key whose score is lowered by this much gets no weight beside one whose score is not.
constexpr double kHiding = -1000;

/// The factor by which the steps after `index` multiply the scores.
double later_scale(const std::vector<ScoreStep>& steps, size_t index) {
  double scale = 1;
  for (const ScoreStep& step : std::span(steps).subspan(index + 1))
    scale *= step.kind == Scale ? step.number : 1;
  return scale;
}

/// What an Add or a Select does to the scores, as a function of the diagonal.
std::optional<Diagonals> effect_of(const ScoreStep& step) {
  if (step.kind != Add && step.kind != Select) return std::nullopt;
  std::optional<Diagonals> effect = diagonals_of(*step.operand);
  if (!effect) return std::nullopt;
  const bool spans_matrix = step.operand->rank() >= 2 && !step.swapped &&
                            step.operand->dim(-1) == step.result->dim(-1) &&
                            step.operand->dim(-2) == step.result->dim(-2);
  if (!effect->edges.empty() && !spans_matrix) return std::nullopt;
  for (double& value : effect->values)
    value = step.kind == Add                 ? value * step.number
            : (value != 0) == step.keep_when ? 0
                                             : step.number;
  return effect;
}

bool does_nothing(const ScoreStep& step) {
  if (step.kind == Add && interval_of(*step.operand).only_value() == 0) return true;
  const std::optional<Diagonals> effect = effect_of(step);
  return effect && effect->only_value() == 0 && (step.kind == Add || step.number != 0);
}

bool hides_the_future(const Attention& a, const ScoreStep& step, double scale) {
  const std::optional<Diagonals> effect = effect_of(step);
  return effect && step.result->rank() >= 2 && step.result->dim(-2) == a.query_length &&
         step.result->dim(-1) == a.key_length && provably_le(a.query_length, a.key_length) &&
         effect->edges == Dims{a.key_length - a.query_length} && effect->values[0] == 0 &&
         effect->values[1] * scale <= kHiding;
}

/// The slope of `term` as a linear function of `mask`.
std::optional<double> slope_in(const Value* term, const Value& mask) {
  constexpr int kMaxNodes = 6;
  double slope = 1;
  for (int nodes = 0; term != &mask; ++nodes) {
    const Node* node = term ? term->producer() : nullptr;
    if (!node || nodes == kMaxNodes) return std::nullopt;
    if (const std::optional<Scaling> scaling = scaling_of(*node)) {
      slope *= scaling->factor;
      term = scaling->x;
    } else if (node->is("Add|Sub") && single_number(node->input(0))) {
      slope *= node->is("Sub") ? -1 : 1;
      term = node->input(1);
    } else if (node->is("Add|Sub") && single_number(node->input(1))) {
      term = node->input(0);
    } else {
      return std::nullopt;
    }
  }
  return slope;
}

bool is_constant_along_keys(const ScoreStep& step) {
  const int64_t axis = step.swapped ? 2 : 1;
  return step.operand->rank() < axis || step.operand->dim(-axis) == 1;
}

/// Whether the step is too small to lift a hidden key, or to sink a visible one to `fill`.
bool is_small_beside(const ScoreStep& step, double fill) {
  if (step.kind != Add) return step.kind == Scale;
  // A term that is a product of its own, as for relative positions, counts among the scores.
  if (is_made_of_products(*step.operand)) return true;
  const Interval range = interval_of(*step.operand);
  return std::max(-range.low, range.high) <= -fill / 4;
}

class MaskingFinder {
 public:
  explicit MaskingFinder(const Attention& a) : a_(a), steps_(a.block.steps) {
    std::erase_if(steps_, does_nothing);
    masking_.scale = a.block.scores.scale;
  }

  OrDecline<Masking> find() {
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (auto outcome = take(index)) return *outcome;
    }
    const auto& bias = masking_.bias_steps;
    masking_.is_causal =
        !bias.empty() && masking_.row_steps.empty() &&
        std::ranges::count(bias, Scale, &ScoreStep::kind) + 1 == std::ssize(bias) &&
        hides_the_future(a_, bias.front(), later_scale(bias, 0));
    if (masking_.is_causal && effect_of(bias.front())->values.back() > kAbsorbing)
      masking_.assumption = kScoresAboveFill;
    return masking_;
  }

 private:
  std::optional<Outcome> take(size_t index) {
    const ScoreStep& step = steps_[index];
    const bool has_bias = !masking_.bias_steps.empty();
    if (step.kind == Multiply) return take_factor(index);
    if (step.kind == Floor && step.number > kAbsorbing)
      return decline("clamped", "the scores are clamped at {:g}", step.number)
          .advise("export without the clamp, or in float32");
    if (step.kind == Select) {
      if (auto outcome = take_selection(index)) return outcome;
    }
    if (step.kind == Scale) masking_.scale *= step.number;
    if (has_bias || step.kind == Add || step.kind == Select) masking_.bias_steps.push_back(step);
    return std::nullopt;
  }

  /// A fill like -10000 does not absorb the score, so adding it is not the same as selecting it in
  /// a row with no visible key. Such a row's query is zeroed, which makes it the same again.
  std::optional<Outcome> take_selection(size_t index) {
    const ScoreStep& step = steps_[index];
    const double scale = later_scale(steps_, index), fill = step.number * scale;
    if (fill > kHiding)
      return decline("fill-too-high", "masked scores are set to {:g}, which leaves them weight",
                     fill)
          .advise("mask with the lowest finite float");
    if (step.number <= kAbsorbing) return std::nullopt;
    for (const ScoreStep& other : steps_) {
      if (&other != &step && other.kind != Multiply && !is_small_beside(other, step.number))
        return decline("masks-compete",
                       "masked scores are set to {:g}, and another mask may sink the rest as far",
                       fill)
            .advise("mask with the lowest finite float, or merge the two masks into one");
    }
    masking_.assumption = kScoresAboveFill;
    if (!hides_the_future(a_, step, scale)) masking_.row_steps.push_back(step);
    return std::nullopt;
  }

  /// `scores * mask - 10000 * (1 - mask)`: only keys at the row's largest mask value get weight, so
  /// that value may multiply the row's query instead.
  std::optional<Outcome> take_factor(size_t index) {
    const ScoreStep& step = steps_[index];
    if (!masking_.bias_steps.empty())
      return decline("multiplied", "the masked scores are multiplied by '{}'", step.operand->name)
          .advise("apply the factor before the mask");
    masking_.row_steps.push_back(step);
    if (is_constant_along_keys(step)) return std::nullopt;

    const bool ends_with_term = index + 2 == steps_.size() && steps_.back().kind == Add;
    const auto slope =
        ends_with_term ? slope_in(steps_.back().operand, *step.operand) : std::nullopt;
    if (!slope || -*slope * steps_.back().number > kHiding)
      return decline("multiplied", "the scores are multiplied by '{}', which varies with the key",
                     step.operand->name)
          .advise("merge the masks into one that is added to the scores");
    masking_.assumption = "a mask that multiplies attention scores holds zeros and ones";
    return std::nullopt;
  }

  const Attention& a_;
  std::vector<ScoreStep> steps_;
  Masking masking_;
};

}  // namespace

OrDecline<Masking> find_masking(const Attention& a) { return MaskingFinder(a).find(); }

}  // namespace onnx_opt::attention
