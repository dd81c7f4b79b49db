#include "patterns/norm/spelled_out.hpp"

#include <algorithm>
#include <cmath>

#include "ops/reduction.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

/// Half-precision models take their statistics in float32.
const Value* before_widening(const Value* value) {
  const Node* cast = produced_by(value, "Cast");
  const bool widens = cast && is_plain_float(cast->input(0)->dtype) && is_float(value->dtype) &&
                      bit_width(cast->input(0)->dtype) < bit_width(value->dtype);
  return widens ? cast->input(0) : value;
}

std::optional<double> exponent_of(const Node& node) {
  if (node.is("Sqrt")) return 0.5;
  if (!node.is("Pow") || !broadcasts_to(*node.input(1), *node.input(0))) return std::nullopt;
  return single_number(node.input(1));
}

/// The value of which `value` is the square, or null.
const Value* base_of_square(const Value* value) {
  const Node* node = produced_by(value, "Mul|Pow");
  if (!node) return nullptr;
  const bool squares = node->is("Mul") ? node->input(0) == node->input(1) : exponent_of(*node) == 2;
  return squares ? before_widening(node->input(0)) : nullptr;
}

/// `factor` times the mean of `operand` over `axes`, which are kept.
struct Mean {
  const Value* operand;
  Ints axes;
  double factor;
};

std::optional<Mean> mean_behind(const Value* value) {
  constexpr int kMaxScalings = 2;
  double factor = 1;
  for (int i = 0; i < kMaxScalings && value->producer(); ++i) {
    const auto scaling = scaling_of(*value->producer());
    if (!scaling) break;
    factor *= scaling->factor;
    value = scaling->x;
  }
  const Node* reduce = produced_by(value, "ReduceMean|ReduceSum");
  const auto reduction = reduce ? ops::reduction_of(*reduce) : std::nullopt;
  if (!reduction || reduction->axes.empty() || !reduction->keeps_dims) return std::nullopt;

  const Value* operand = reduce->input(0);
  Ints axes = reduction->axes;
  for (int64_t& axis : axes) {
    axis -= operand->rank();
    if (reduce->is("ReduceMean")) continue;
    const auto size = operand->dim(axis).constant();
    if (!size) return std::nullopt;
    factor *= static_cast<double>(*size);
  }
  return Mean{before_widening(operand), axes, factor};
}

bool is_one(double factor) { return std::abs(factor - 1) < 1e-6; }

bool is_mean_of(const Value* value, const Value* x, const Ints& axes) {
  const auto mean = value ? mean_behind(before_widening(value)) : std::nullopt;
  return mean && mean->operand == x && mean->axes == axes && is_one(mean->factor);
}

/// x, if `value` is x - mean(x); else null.
const Value* before_centring(const Value* value, const Ints& axes) {
  const Node* difference = produced_by(before_widening(value), "Sub");
  const Value* x = difference ? before_widening(difference->input(0)) : nullptr;
  return x && is_mean_of(difference->input(1), x, axes) ? x : nullptr;
}

/// mean(d * d), with d = x or d = x - mean(x).
std::optional<SpelledNorm> mean_square_behind(const Value* value) {
  const auto mean = mean_behind(value);
  const Value* deviation = mean ? base_of_square(mean->operand) : nullptr;
  if (!deviation || mean->factor <= 0) return std::nullopt;
  const Value* x = before_centring(deviation, mean->axes);
  return SpelledNorm{.x = x ? x : deviation,
                     .is_centred = x != nullptr,
                     .axes = mean->axes,
                     .gain = is_one(mean->factor) ? 1 : 1 / std::sqrt(mean->factor)};
}

/// As mean_square_behind(), or max(0, mean(x * x) - mean(x)^2) as Flax writes a variance.
std::optional<SpelledNorm> variance_behind(const Value* value) {
  const auto clamp = value->producer() ? clamp_of(*value->producer()) : std::nullopt;
  if (clamp && clamp->low == 0 && std::isinf(clamp->high)) value = clamp->x;
  const Node* difference = produced_by(value, "Sub");
  if (!difference) return mean_square_behind(value);

  auto norm = mean_square_behind(difference->input(0));
  if (!norm || norm->is_centred || norm->gain != 1 ||
      !is_mean_of(base_of_square(difference->input(1)), norm->x, norm->axes)) {
    return std::nullopt;
  }
  norm->is_centred = true;
  return norm;
}

std::optional<SpelledNorm> radicand_behind(const Value* value) {
  const Node* sum = produced_by(value, "Add");
  const auto padded = sum ? constant_operation(*sum) : std::nullopt;
  if (!padded) return variance_behind(value);
  const auto epsilon = single_number(padded->constant);
  if (!epsilon || !(*epsilon >= 0) || !broadcasts_to(*padded->constant, *padded->x)) {
    return std::nullopt;
  }
  auto norm = variance_behind(padded->x);
  if (norm) norm->epsilon = *epsilon * norm->gain * norm->gain;
  return norm;
}

/// Whether `value` can be the scale or the shift of the norm.
bool is_parameter(const Value& value, const SpelledNorm& norm) {
  const auto sizes = norm.sizes();
  if (!sizes || !broadcasts_to(value, *norm.x)) return false;
  if (!value.constant) return norm.gain == 1 && constants_of(*value.shape) == sizes;
  if (value.constant.size() == 1) return true;
  const Ints& dims = value.constant.dims();
  return value.constant.size() == element_count(*sizes) && dims.size() >= sizes->size() &&
         std::equal(sizes->rbegin(), sizes->rend(), dims.rbegin());
}

/// If `value` is read only by an `op` with a parameter, moves `value` past that and returns the
/// parameter.
const Value* take_parameter(const Value*& value, std::string_view op, const SpelledNorm& norm) {
  const Node* reader = private_reader(*value, op);
  const Value* parameter = reader ? other_operand(*reader, value) : nullptr;
  if (!parameter || !is_parameter(*parameter, norm)) return nullptr;
  value = reader->output();
  return parameter;
}

/// The result of 1 / `value`, if that alone reads it.
const Value* reciprocal_after(const Value* value) {
  const Node* reader = private_reader(*value, "Reciprocal|Div");
  if (!reader) return nullptr;
  const bool inverts = reader->is("Reciprocal") || (single_number(reader->input(0)) == 1 &&
                                                    broadcasts_to(*reader->input(0), *value));
  return inverts ? reader->output() : nullptr;
}

bool is_deviation(const Value* value, const SpelledNorm& norm) {
  return (norm.is_centred ? before_centring(value, norm.axes) : before_widening(value)) == norm.x;
}

/// x * factor + (shift - mean * factor), as TensorFlow applies its statistics.
bool match_distributed_form(const Value* factor, SpelledNorm& norm) {
  if (!norm.is_centred || factor->uses().size() != 2 || factor->is_output()) return false;
  const Value* scaled_x = nullptr;
  const Value* scaled_mean = nullptr;
  for (const Use& use : factor->uses()) {
    if (!use.node->is("Mul")) return false;
    const Value* operand = other_operand(*use.node, factor);
    if (before_widening(operand) == norm.x) scaled_x = use.node->output();
    if (is_mean_of(operand, norm.x, norm.axes)) scaled_mean = use.node->output();
  }
  if (!scaled_x || !scaled_mean) return false;
  const Node* offset = private_reader(*scaled_mean, "Sub");
  const Node* sum = private_reader(*scaled_x, "Add");
  if (!offset || !sum || other_operand(*sum, scaled_x) != offset->output() ||
      offset->input(1) != scaled_mean || !is_parameter(*offset->input(0), norm)) {
    return false;
  }
  norm.shift = offset->input(0);
  norm.result = sum->output();
  return true;
}

void take_affine_steps(const Value* value, SpelledNorm& norm) {
  if (!norm.scale) {
    norm.quotient = value;
    const Node* cast = private_reader(*value, "Cast");
    if (cast && cast->output()->dtype == norm.x->dtype) value = cast->output();
    norm.scale = take_parameter(value, "Mul", norm);
  }
  if (norm.is_centred) norm.shift = take_parameter(value, "Add", norm);
  norm.result = value;
}

const Value* emit_parameter(Patch& patch, const SpelledNorm& norm, const Value* parameter,
                            double gain) {
  const Ints sizes = norm.sizes().value();
  if (parameter && !parameter->constant) return parameter;
  const bool is_full = parameter && parameter->constant.size() == element_count(sizes);
  if (is_full && gain == 1) return emit_reshaped(patch, parameter, sizes);
  Numbers numbers = is_full ? parameter->constant.to_doubles()
                            : Numbers(element_count(sizes), single_number(parameter).value_or(1));
  for (double& number : numbers) number *= gain;
  return emit_numbers(patch, norm.result->dtype, sizes, numbers);
}

/// Whether `value` is some tensor divided by a square root.
bool is_divided_by_root(const Value* value) {
  if (const Node* cast = produced_by(value, "Cast")) value = cast->input(0);
  const Node* node = produced_by(value, Trait::Scales);
  if (!node) return false;
  if (node->is("Div")) return produced_by(node->input(1), "Sqrt") != nullptr;
  return std::ranges::any_of(node->inputs(), [](const Value* factor) {
    const Node* inverse = produced_by(factor, "Reciprocal|Div");
    return inverse && produced_by(inverse->inputs().back(), "Sqrt");
  });
}

bool is_scale_step(const Value* value) {
  const Node* node = produced_by(value, "Mul");
  return node && std::ranges::any_of(node->inputs(), is_divided_by_root);
}

}  // namespace

std::optional<Ints> SpelledNorm::sizes() const {
  if (!is_over_last_axes() || x->rank() < std::ssize(axes)) return std::nullopt;
  return constants_of(std::span(*x->shape).last(axes.size()));
}

std::optional<SpelledNorm> match_statistic(const Node& root) {
  const auto exponent = exponent_of(root);
  if (!exponent || std::abs(*exponent) != 0.5) return std::nullopt;
  auto norm = radicand_behind(root.input(0));
  return norm && is_plain_float(norm->x->dtype) ? norm : std::nullopt;
}

std::optional<SpelledNorm> match_norm(const Node& root) {
  auto norm = match_statistic(root);
  if (!norm) return std::nullopt;
  const Value* inverse = exponent_of(root) < 0 ? root.output() : reciprocal_after(root.output());
  if (inverse) {
    // A norm over the only axis has an input that looks like a parameter.
    const Node* reader = private_reader(*inverse, "Mul");
    if (reader && !is_deviation(other_operand(*reader, inverse), *norm)) {
      norm->scale = take_parameter(inverse, "Mul", *norm);
    }
    if (match_distributed_form(inverse, *norm)) return norm;
  }
  const Value* spread = inverse ? inverse : root.output();
  const Node* division = private_reader(*spread, inverse ? "Mul" : "Div");
  if (!division || (!inverse && division->input(1) != spread) ||
      !is_deviation(other_operand(*division, spread), *norm)) {
    return std::nullopt;
  }
  take_affine_steps(division->output(), *norm);
  return norm;
}

const Value* emit_norm_scale(Patch& patch, const SpelledNorm& norm) {
  return emit_parameter(patch, norm, norm.scale, norm.gain);
}

const Value* emit_norm_shift(Patch& patch, const SpelledNorm& norm) {
  if (!norm.shift) return nullptr;
  const Ints sizes = norm.sizes().value();
  const auto number = single_number(norm.shift);
  if (!number) return emit_parameter(patch, norm, norm.shift, 1);
  return patch.constant(
      Tensor::from_doubles(norm.shift->dtype, sizes, Numbers(element_count(sizes), *number)));
}

bool is_affine_step_of_norm(const Node& node) {
  // The parameters of those that runtimes recognise vary along the last axis.
  const auto operation = constant_operation(node);
  if (operation && !has_one_element(*operation->constant) && operation->constant->dim(-1) == 1) {
    return false;
  }
  if (node.is("Add")) return std::ranges::any_of(node.inputs(), is_scale_step);
  return node.is("Mul") && is_scale_step(node.output());
}

}  // namespace onnx_opt
