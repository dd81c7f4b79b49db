// Linear steps before a Conv, multiplied into its weights.

#include <algorithm>
#include <cmath>

#include "ops/window.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/norm/spelled_out.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

bool is_dense_constant_conv(const Node& conv) {
  const Value* weight = conv.input(1);
  const auto window = ops::window_of(conv);
  return window && window->groups == 1 && weight->constant.size() > 0 &&
         can_multiply_out(*weight) && (!conv.input(2) || conv.input(2)->constant);
}

/// A Conv and the 1x1 Conv after it.
Outcome merge_convolutions(const Node& second, Patch& patch) {
  const Node* first = private_producer(second.input(0), "Conv", second);
  if (!first || !is_dense_constant_conv(*first) || !is_dense_constant_conv(second))
    return no_match();
  if (!ops::window_of(second)->is_pointwise())
    return decline("not-pointwise", "it is no plain 1x1 Conv");
  const Tensor& taps = first->input(1)->constant;
  const Tensor& mix = second.input(1)->constant;
  const int64_t window = taps.size() / taps.dim(0);
  if (mix.dim(0) * window >= taps.size() + mix.size()) {
    return decline("low-rank", "the two products are less work than their product");
  }
  const int64_t bytes = growth_by_merging(*first->input(1), *second.input(1), mix.dim(0) * window);
  if (!fits(bytes, patch)) return too_large(bytes);

  const Value* matrix = emit_reshaped(patch, second.input(1), {mix.dim(0), mix.dim(1)});
  const Value* rows = emit_reshaped(patch, first->input(1), {taps.dim(0), window});
  Ints dims = taps.dims();
  dims[0] = mix.dim(0);
  Inputs inputs = {first->input(0),
                   patch.add("Reshape", {patch.add("MatMul", {matrix, rows}), patch.ints(dims)})};
  const Value* bias = first->input(2) ? patch.add("MatMul", {matrix, first->input(2)}) : nullptr;
  if (second.input(2)) bias = bias ? patch.add("Add", {bias, second.input(2)}) : second.input(2);
  if (bias) inputs.push_back(bias);
  return patch.replace(second.output(), patch.copy_of(*first, inputs).output());
}

/// What the Conv adds to its bias when each channel of its input is raised by `offsets`.
const Value* emit_response(Patch& patch, const Value* weight, const Numbers& offsets) {
  const Tensor& taps = weight->constant;
  const int64_t window = taps.size() / taps.dim(0);
  Numbers column;
  for (const double offset : offsets) column.insert(column.end(), window / taps.dim(1), offset);
  const Value* image = emit_numbers(patch, taps.dtype(), {window}, column);
  if (!image) return nullptr;
  return patch.add("MatMul", {patch.add("Reshape", {weight, patch.ints({-1, window})}), image});
}

/// Whether the input may lie so far from 0, as a timestamp does, that the Conv's sums would lose
/// the digits which taking `offsets` off first keeps.
bool would_cancel(const Tensor& taps, const Numbers& offsets) {
  // Against results of about 1, this leaves five digits. An image over its spread stays far below.
  constexpr double kLargest = 256;
  const int64_t window = taps.size() / taps.dim(0), per_channel = window / taps.dim(1);
  for (int64_t first = 0; first < taps.size(); first += window) {
    double sum = 0;
    for (int64_t tap = 0; tap < window; ++tap)
      sum += std::abs(taps.double_at(first + tap) * offsets[tap / per_channel]);
    if (sum > kLargest) return true;
  }
  return std::ranges::any_of(offsets, [](double offset) { return std::abs(offset) > kLargest; });
}

/// A scale or an offset for each input channel, as when a model normalizes its image.
Outcome input_affine_into_conv(const Node& conv, Patch& patch) {
  const Node* step = private_producer(conv.input(0), Trait::Adds | Trait::Scales, conv);
  const auto operation = step ? constant_operation(*step) : std::nullopt;
  if (!operation || scaling_of(*step) || is_affine_step_of_norm(*step)) return no_match();
  if (!is_dense_constant_conv(conv))
    return decline("not-dense", "it has no constant weights in one group");
  const Value* weight = conv.input(1);
  const auto affine = affine_of(*step, 1);
  if (!affine || weight->dim(1) != std::ssize(affine->scale)) return no_match();
  if (!fits(cost_of_copy(*weight), patch)) {
    return too_large(cost_of_copy(*weight));
  }

  Inputs inputs = {operation->x, weight, conv.input(2)};
  const Value* change = nullptr;
  if (has_trait(*step, Trait::Adds)) {
    if (ops::window_of(conv)->is_padded())
      return decline("padded", "the offset does not reach the padding");
    if (would_cancel(weight->constant, affine->shift))
      return decline("large-offset", "so large an offset would round the other terms");
    change = emit_response(patch, weight, affine->shift);
    inputs[2] = change && inputs[2] ? patch.add("Add", {inputs[2], change}) : change;
  } else {
    Ints dims(weight->rank(), 1);
    dims[1] = std::ssize(affine->scale);
    change = emit_numbers(patch, weight->dtype, dims, affine->scale);
    if (change) inputs[1] = patch.add("Mul", {weight, change});
  }
  if (!change) return decline("not-finite", "the new weights would not be finite");
  if (!inputs.back()) inputs.pop_back();
  return patch.replace(conv, patch.copy_of(conv, inputs));
}

}  // namespace

Rules conv_merging_rules() {
  return {
      {"merge-linear", "Multiplies out a Conv and a 1x1 Conv", op("Conv"), merge_convolutions,
       kRegroups},
      {"affine-into-conv", "Folds a per-channel Mul, Div, Add or Sub into the Conv after it",
       op("Conv"), input_affine_into_conv, kRegroups},
  };
}

}  // namespace onnx_opt
