// Spelled-out Gelu, SiLU, HardSigmoid and HardSwish, each as one operator.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "patterns/activation/gated.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

constexpr double kTanhSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Cubic kErfArgument = {0, 1 / std::numbers::sqrt2};
constexpr Cubic kTanhArgument = {0, kTanhSlope, 0, kTanhSlope * 0.044715};

/// c, if `polynomial` is c * x and c is not 0.
std::optional<double> slope_of(const Cubic& polynomial) {
  const double slope = polynomial[1];
  return slope != 0 && polynomial == Cubic{0, slope} ? std::optional(slope) : std::nullopt;
}

bool has_kernels(DType type) { return type == DType::Float || type == DType::Float16; }

/// Replaces the form's result with `factor * activation`.
Outcome replace_scaled(const GatedForm& form, const Value* activation, double factor,
                       Patch& patch) {
  const bool is_unit = is_close(factor, 1, form.x->dtype);
  return patch.replace(form.result, is_unit ? activation : emit_scaled(patch, activation, factor));
}

Outcome emit_gelu(const GatedForm& form, bool is_tanh, Patch& patch) {
  if (!has_kernels(form.x->dtype))
    return decline("element-type", "runtimes lack Gelu for {}", dtype_name(form.x->dtype));
  const Value* gelu = nullptr;
  if (patch.opset() >= 20) {
    gelu = patch.add("Gelu", {form.x}, {{"approximate", std::string(is_tanh ? "tanh" : "none")}});
  } else if (patch.target().has("com.microsoft.Gelu")) {
    gelu = patch.add(is_tanh ? "com.microsoft.FastGelu" : "com.microsoft.Gelu", {form.x});
  } else {
    return decline("opset-too-old", "Gelu needs opset 20, and the model has {}", patch.opset())
        .advise("add --opset 20");
  }
  return replace_scaled(form, gelu, 2 * form.gated[1], patch);
}

/// x / 2 * (1 + erf(x / sqrt(2))), or its approximation by tanh.
Outcome fuse_gelu(const Node& gate, Patch& patch) {
  const bool is_tanh = gate.is("Tanh");
  Outcome outcome =
      is_tanh ? no_match() : decline("other-form", "the Erf is no gate on its own argument");
  for (const GatedForm& form : gated_forms(gate)) {
    if (!slope_of(form.gated) || !slope_of(form.plain)) continue;
    const DType type = form.x->dtype;
    if (is_close(form.plain, form.gated, type) &&
        is_close(form.argument, is_tanh ? kTanhArgument : kErfArgument, type)) {
      return emit_gelu(form, is_tanh, patch);
    }
    outcome = decline("other-constants", "it has the form of Gelu, but not its constants");
  }
  return outcome;
}

/// x * sigmoid(alpha * x)
Outcome fuse_silu(const Node& gate, Patch& patch) {
  if (!patch.target().has("com.microsoft.QuickGelu")) return no_match();
  for (const GatedForm& form : gated_forms(gate)) {
    const auto alpha = slope_of(form.argument);
    if (!alpha || form.gated != Cubic{0, 1} || form.plain != Cubic{}) continue;
    return patch.replace(form.result, patch.add("com.microsoft.QuickGelu", {form.x},
                                                {{"alpha", static_cast<float>(*alpha)}}));
  }
  return no_match();
}

/// The gate as height * HardSigmoid(alpha * argument + beta).
struct Ramp {
  double alpha;
  double beta;
  double height;
};

std::optional<Ramp> ramp_of(const Node& gate) {
  if (gate.is("HardSigmoid")) {
    return Ramp{gate.float_attr("alpha", 0.2F), gate.float_attr("beta", 0.5F), 1};
  }
  const auto clamp = clamp_of(gate);
  if (!clamp || clamp->low != 0 || clamp->high == 0 || std::isinf(clamp->high)) return std::nullopt;
  return Ramp{1 / clamp->high, 0, clamp->high};
}

/// A form as `factor` times HardSigmoid(alpha * x + beta), and perhaps times x.
struct HardGate {
  GatedForm form;
  double alpha;
  double beta;
  double factor;
  bool is_product;
};

std::vector<HardGate> hard_gates(const Node& gate) {
  std::vector<HardGate> gates;
  const auto ramp = ramp_of(gate);
  if (!ramp) return gates;
  for (const GatedForm& form : gated_forms(gate)) {
    const auto& [offset, slope, square, cube] = form.argument;
    const auto factor = slope_of(form.gated);
    if (square != 0 || cube != 0 || form.plain != Cubic{} || !has_kernels(form.x->dtype) ||
        !(factor || is_close(form.gated, Cubic{1 / ramp->height}, form.x->dtype))) {
      continue;
    }
    gates.push_back({form, ramp->alpha * slope, ramp->alpha * offset + ramp->beta,
                     factor ? *factor * ramp->height : 1, factor.has_value()});
  }
  return gates;
}

/// clip(x + 3, 0, 6) / 6 and its product with x.
Outcome fuse_hard_swish(const Node& gate, Patch& patch) {
  const std::vector<HardGate> gates = hard_gates(gate);
  for (const auto& [form, alpha, beta, factor, is_product] : gates) {
    const DType type = form.x->dtype;
    if (is_product && patch.opset() >= 14 && is_close(alpha, 1.0 / 6, type) &&
        is_close(beta, 0.5, type)) {
      return replace_scaled(form, patch.add("HardSwish", {form.x}), factor, patch);
    }
  }
  for (const auto& [form, alpha, beta, factor, is_product] : gates) {
    // Only a Clip with an offset before it and a scale after it is worth replacing.
    const bool is_scaled = factor != ramp_of(gate)->height || factor == 1;
    if (!gate.is("Clip") || beta == 0 || !is_scaled) continue;
    const Value* sigmoid =
        patch.add("HardSigmoid", {form.x},
                  {{"alpha", static_cast<float>(alpha)}, {"beta", static_cast<float>(beta)}});
    patch.count_as("hard-sigmoid");
    return replace_scaled(form, is_product ? patch.add("Mul", {form.x, sigmoid}) : sigmoid, factor,
                          patch);
  }
  return no_match();
}

/// x + x * gate -> x * (gate + 1), which passes over x once.
Outcome fuse_gated_residual(const Node& add, Patch& patch) {
  for (const Value* x : add.inputs()) {
    const Node* mul = private_producer(other_operand(add, x), "Mul", add);
    if (!mul || std::ranges::count(mul->inputs(), x) != 1 || !is_plain_float(x->dtype)) continue;
    const Value* gate = other_operand(*mul, x);
    if (!broadcasts_to(*gate, *x) || product(*gate->shape) == product(x->shape.value_or(Dims{}))) {
      return decline("large-gate", "{} is not proven smaller than {}", gate->name, x->name);
    }
    const Value* factor = patch.add("Add", {gate, patch.scalar(x->dtype, 1)});
    return patch.replace(add.output(), patch.add("Mul", {x, factor}));
  }
  return no_match();
}

}  // namespace

Rules activation_rules() {
  return {
      {"gelu",
       "Fuses the erf form of Gelu into Gelu: the standard one from opset 20, else ONNX Runtime's",
       op("Erf"), fuse_gelu, kRegroups, kFusion},
      {"fast-gelu",
       "Fuses the tanh form of Gelu into the standard Gelu from opset 20, else into FastGelu",
       op("Tanh"), fuse_gelu, kRegroups, kFusion},
      {"silu", "Fuses x*Sigmoid(a*x) into QuickGelu, for ONNX Runtime", op("Sigmoid"), fuse_silu,
       kRegroups, kFusion},
      {"hard-swish",
       "Fuses a shifted and scaled Clip into HardSigmoid, and its product with x into HardSwish",
       op("Clip|HardSigmoid"), fuse_hard_swish, kRegroups, kFusion},
      {"gated-residual",
       "Turns x+x*g into x*(g+1) where the gate is the smaller, as after squeeze and excitation",
       op("Add"), fuse_gated_residual, kRegroups},
  };
}

}  // namespace onnx_opt
