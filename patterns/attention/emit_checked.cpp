// A fill like -10000, a multiplying mask and a clamp equal an added mask only as long as the keys
// that they lower get no weight. That depends on the feed, so the graph proves it as it runs.

#include <cmath>

#include "patterns/analysis/product.hpp"
#include "patterns/attention/emitters.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

/// A key that lies this far below another has less than 1e-17 of its weight.
constexpr double kMargin = 40;

const Value* emit_largest_size(Patch& patch, const Value* x) {
  return emit_reduced(patch, "ReduceMax", patch.add("Abs", {x}));
}

/// The highest value of the mask where it is inexact. It is -inf if there is no such place.
const Value* emit_highest_inexact(Patch& patch, const Attention& a, const Masking& masking,
                                  const Value* mask) {
  Inputs highest{patch.scalar(DType::Float, masking.floor)};
  const Value* nowhere = patch.scalar(a.type, -kInfinity);
  for (const ScoreStep& step : masking.inexact_steps) {
    const Value* keeps = emit_aligned(patch, a, step, step.operand);
    if (step.kind == ScoreStep::Kind::Multiply)
      keeps = patch.add("Equal", {keeps, patch.scalar(keeps->dtype, 1)});
    const Inputs choice =
        step.keep_when ? Inputs{keeps, nowhere, mask} : Inputs{keeps, mask, nowhere};
    highest.push_back(emit_reduced(patch, "ReduceMax", patch.add("Where", choice)));
  }
  if (masking.floor == -kInfinity) highest.erase(highest.begin());
  return highest.size() == 1 ? highest.front() : patch.add("Max", highest);
}

/// How large the product of a feature of a query and one of a key may be, if the scores are to
/// leave every row's best key far above `highest`.
const Value* emit_room(Patch& patch, const Attention& a, const Masking& masking, const Value* mask,
                       const Value* highest, double scale) {
  if (mask->rank() > 0) mask = emit_maximum(patch, mask, mask->rank() - 1);
  const Value* room = patch.add("Sub", {emit_reduced(patch, "ReduceMin", mask), highest});
  room = patch.add("Sub", {room, patch.scalar(DType::Float, kMargin)});
  for (const ScoreStep& step : masking.inexact_steps) {
    if (step.kind != ScoreStep::Kind::Multiply) continue;
    const Value* factor = emit_largest_size(patch, step.operand);
    room = patch.add("Div", {room, patch.add("Max", {factor, patch.scalar(DType::Float, 1)})});
  }
  return emit_scaled(patch, room, 0.5 / (std::abs(scale) * static_cast<double>(a.head_size)));
}

const Value* emit_leaves_no_weight(Patch& patch, const Attention& a, const Masking& masking) {
  const Sources sources = emit_sources(patch, a, masking);
  const Value* mask = masking.bias_steps.empty() ? patch.scalar(a.type, 0)
                                                 : emit_mask(patch, a, masking.bias_steps);
  const Value* highest = emit_highest_inexact(patch, a, masking, mask);
  const Value* room = emit_room(patch, a, masking, mask, highest, scale_attribute(sources.scale));
  const auto fits = [&] {
    const Value* largest = patch.add("Mul", {emit_largest_size(patch, sources.query.source),
                                             emit_largest_size(patch, sources.key.source)});
    return patch.add("Less", {largest, room});
  };
  if (a.key_length == a.query_length || masking.floor != -kInfinity) return fits();
  // A step of decoding mostly hides nothing, and then need not read the cache once more.
  const Value* is_exact = patch.add("Equal", {highest, patch.scalar(DType::Float, -kInfinity)});
  return emit_if(patch, is_exact, {sources.query.source, sources.key.source},
                 {"nothing_hidden", [&] { return is_exact; }}, {"scores_bounded", fits});
}

const Value* emit_proof(Patch& patch, const Attention& a, const Masking& masking) {
  const Value* proof =
      masking.depends_on_scores() ? emit_leaves_no_weight(patch, a, masking) : nullptr;
  for (const ScoreStep& step : masking.lifting_steps) {
    const Value* lift =
        emit_reduced(patch, "ReduceMax", emit_scaled(patch, step.operand, step.number));
    const Value* is_small = patch.add("Less", {lift, patch.scalar(DType::Float, kMaxLift)});
    proof = proof ? patch.add("And", {proof, is_small}) : is_small;
  }
  return proof;
}

}  // namespace

Context emit_unfused(Patch& patch, const Attention& a, const Masking& /*masking*/) {
  const View query = a.query.view(true), key = a.key.view(true), value = a.value.view(false);
  const Value* scores =
      patch.add("MatMul", {emit_operand(patch, a, query, grouped_rows(a, query.layout)),
                           emit_operand(patch, a, key, key.layout.transposed(swap_last_two(4)))});
  const Dims grouped = *scores->shape;
  scores = emit_scaled(patch, scores, a.block.scores.scale * query.scale * key.scale);
  scores = emit_regrouped(patch, scores, {grouped[0], a.heads, a.query_length, grouped[3]});
  for (const ScoreStep& step : a.block.steps) {
    const Value* operand = step.operand ? emit_aligned(patch, a, step, step.operand) : nullptr;
    scores = emit_step(patch, a, step, operand, scores);
  }
  const Value* weights = patch.add("Softmax", {scores}, {{"axis", int64_t{3}}});
  if (a.group > 1) weights = emit_regrouped(patch, weights, grouped);
  return {patch.add("MatMul", {weights, emit_operand(patch, a, value, value.layout)}),
          Layout::dense(a.context_dims())};
}

Context emit_checked(Patch& patch, const Attention& described, const Masking& masking,
                     Emitter fused) {
  const Attention a = within_branch(described);
  return emit_either(
      patch, a, emit_proof(patch, a, masking), [&] { return fused(patch, a, masking); },
      [&] { return emit_unfused(patch, a, masking); }, kUnfusedBranch);
}

}  // namespace onnx_opt::attention
