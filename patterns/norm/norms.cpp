// Spelled-out layer, instance and RMS normalizations, each in the form that its target runs
// fastest.

#include <algorithm>

#include "ops/operands.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/norm/spelled_out.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

using enum FusedOnLoading;

constexpr std::string_view kLargeMean = "norm-of-large-mean";

/// Why the norm cannot be one standard operator, at any opset.
std::optional<Outcome> obstacle(const SpelledNorm& norm, const Patch& patch) {
  if (!norm.is_over_last_axes()) {
    return decline("other-axes", "it normalizes over axes {}, not the last", list_text(norm.axes));
  }
  const auto sizes = norm.sizes();
  if (!sizes) return decline("size-unknown", "the normalized size is not a constant");
  if (element_count(*sizes) < 2)
    return decline("too-few-elements", "there is nothing to normalize");
  if (norm.result->dtype == DType::Double) {
    return decline("float64", "the fused operator takes its statistics in float32");
  }
  if (norm.result->dtype == DType::BFloat16 && !norm.scale && !norm.shift) {
    return decline("bfloat16", "it only casts to bfloat16, in which a CPU may not compute");
  }
  const auto new_bytes = [&](const Value* parameter) {
    const bool is_filled = !parameter || has_one_element(*parameter);
    return is_filled ? byte_size(norm.result->dtype, element_count(*sizes)) : 0;
  };
  const int64_t growth = new_bytes(norm.scale) + (norm.shift ? new_bytes(norm.shift) : 0);
  if (!fits(growth, patch)) return too_large(growth);
  return std::nullopt;
}

Outcome no_quotient(const Node& root, bool is_centred) {
  const auto statistic = match_statistic(root);
  if (!statistic || statistic->is_centred != is_centred) return no_match();
  return decline("no-quotient", "this root does other than divide '{}'", statistic->x->name);
}

Outcome needs_newer_opset(const Patch& patch) {
  return decline(patch.target().prefers("newer-opset") ? "needs-opset-17" : "opset-too-old",
                 "LayerNormalization needs opset 17, and the model has {}", patch.opset())
      .advise("add --opset 17");
}

const Value* emit_mean(Patch& patch, const Value* x, Ints axes) {
  // ONNX Runtime ignores a negative axis of an empty tensor.
  for (int64_t& axis : axes) axis += x->rank();
  if (patch.opset() >= 18) return patch.add("ReduceMean", {x, patch.ints(axes)});
  return patch.add("ReduceMean", {x}, {{"axes", axes}});
}

/// The input less its mean, in the type of the statistics at `root`. Of that, even a kernel that
/// takes the variance in one pass keeps every digit.
const Value* emit_centred(Patch& patch, const SpelledNorm& norm, const Node& root) {
  const Value* x = emit_cast(patch, norm.x, root.output()->dtype);
  return patch.add("Sub", {x, emit_mean(patch, x, norm.axes)});
}

/// Applies the standard operator to `x`, which stands for the norm's input.
Outcome emit_standard(std::string_view op, const Value* x, const SpelledNorm& norm, Patch& patch) {
  if (norm.axes.size() > 1 && produced_by(x, "Add")) {
    return decline("several-axes-after-add",
                   "ONNX Runtime would merge it with the Add as if it had one axis");
  }
  const Value* scale = emit_norm_scale(patch, norm);
  if (!scale) return decline("not-finite", "its scale is not finite");
  Inputs inputs = {x, emit_cast(patch, scale, x->dtype)};
  if (norm.shift) inputs.push_back(emit_cast(patch, emit_norm_shift(patch, norm), x->dtype));
  const Attributes attributes = {{"axis", norm.axes.front()},
                                 {"epsilon", static_cast<float>(norm.epsilon)}};
  const Value* fused = patch.add(op, inputs, attributes);
  return patch.replace(norm.result, emit_cast(patch, fused, norm.result->dtype));
}

/// A scale and a shift for each channel, and the value in which the graph has applied them.
struct ChannelParameters {
  const Value* scale;
  const Value* shift;
  const Value* result;
};

/// The norm's gain, and the constant steps along axis 1 that follow it.
ChannelParameters emit_channel_parameters(Patch& patch, const SpelledNorm& norm) {
  const int64_t channels = norm.x->dim(1).offset();
  const int64_t growth = 2 * byte_size(DType::Float, channels);
  if (!fits(growth, patch)) throw Declined(too_large(growth));
  Affine whole{Numbers(channels, norm.gain), Numbers(channels, 0)};
  const Value* result = norm.result;
  while (const Node* step = private_reader(*result, Trait::Adds | Trait::Scales)) {
    const auto affine = affine_of(*step, 1);
    if (!affine) break;
    whole.then(*affine);
    result = step->output();
  }
  return {patch.numbers(DType::Float, {channels}, whole.scale),
          patch.numbers(DType::Float, {channels}, whole.shift), result};
}

bool is_centred_float_image(const SpelledNorm& norm) {
  return norm.is_centred && norm.x->rank() >= 3 && norm.x->dim(1).is_constant() &&
         norm.x->dim(1) != 0 && norm.x->dtype == DType::Float && norm.result->dtype == DType::Float;
}

/// Each channel over all its positions, of which there is no fixed number.
Outcome fuse_instance_norm(const Node& root, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm || !norm->is_centred || !norm->is_over_last_axes() || norm->sizes()) return no_match();
  if (!is_centred_float_image(*norm) || norm->x->rank() != 2 + std::ssize(norm->axes)) {
    return decline("no-instances", "it does not cover each of a fixed number of float32 channels");
  }
  const Dim positions = product(std::span(*norm->x->shape).subspan(2));
  const bool may_crash =
      !provably_le(1, positions) && !patch.target().allows("empty-instance-norm");
  if (may_crash && patch.opset() < 14) {
    return decline("may-be-empty", "ONNX Runtime crashes on an instance without positions")
        .advise("add --opset 14");
  }
  // The kernel scales before it subtracts the mean, which loses the shift of a constant channel.
  const Value* x = emit_centred(patch, *norm, root);
  // Instances without positions become no instances, which the kernel takes.
  if (may_crash)
    x = patch.add("Reshape", {x, emit_sizes(patch, {-1, x->dim(1), max_of(positions, 1)})});

  const auto [scale, shift, result] = emit_channel_parameters(patch, *norm);
  const Value* y = patch.add("InstanceNormalization", {x, scale, shift},
                             {{"epsilon", static_cast<float>(norm->epsilon)}});
  if (may_crash) {
    y = patch.add("Reshape", {y, emit_sizes(patch, *norm->x->shape)}, {{"allowzero", int64_t{1}}});
  }
  return patch.replace(result, y);
}

/// Each pixel over its channels, as in ConvNeXt: the channels move to the end and back.
Outcome fuse_over_channels(const SpelledNorm& norm, const Node& root, Patch& patch) {
  // Measured in ONNX Runtime: over 8 channels it is slower, and over 32 faster.
  constexpr int64_t kMinChannels = 32;
  if (norm.x->dim(1).offset() < kMinChannels) {
    return decline("few-channels", "with under {} channels it would be no faster", kMinChannels);
  }
  if (patch.opset() < 17) return needs_newer_opset(patch);
  Ints there = ops::first_axes(norm.x->rank()), back = there;
  std::rotate(there.begin() + 1, there.begin() + 2, there.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());

  const Value* x = patch.target().allows(kLargeMean) ? norm.x : emit_centred(patch, norm, root);
  const auto [scale, shift, result] = emit_channel_parameters(patch, norm);
  const Value* y = patch.add("LayerNormalization", {emit_transpose(patch, x, there), scale, shift},
                             {{"epsilon", static_cast<float>(norm.epsilon)}});
  patch.known_to_pay();
  return patch.replace(result, emit_transpose(patch, y, back));
}

Outcome fuse_layer_norm(const Node& root, FusedOnLoading in_input, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm) return no_quotient(root, true);
  if (!norm->is_centred) return no_match();
  if (is_centred_float_image(*norm) && norm->axes == Ints{1 - norm->x->rank()}) {
    return fuse_over_channels(*norm, root, patch);
  }
  if (auto reason = obstacle(*norm, patch)) return *reason;
  const bool is_safe = patch.target().allows(kLargeMean);
  if (!is_safe && in_input != Never && norm->x->dtype != DType::Float) {
    return decline("left-to-runtime",
                   "only some releases of ONNX Runtime fuse it in this type, and "
                   "the others keep more digits")
        .advise("name the release in --target");
  }
  if (patch.opset() < 17) return needs_newer_opset(patch);
  const bool is_as_before = in_input == Always && norm->axes.size() == 1;
  const Value* x = is_safe || is_as_before ? emit_cast(patch, norm->x, norm->result->dtype)
                                           : emit_centred(patch, *norm, root);
  return emit_standard("LayerNormalization", x, *norm, patch);
}

/// The Pow in Sqrt(ReduceMean(Pow(x, 2)) + epsilon), or null.
const Node* square_behind(const Node& root) {
  const Node* sum = root.is("Sqrt") ? produced_by(root.input(0), "Add") : nullptr;
  const Node* mean = sum ? produced_by(constant_operation(*sum)->x, "ReduceMean") : nullptr;
  return mean ? produced_by(mean->input(0), "Pow") : nullptr;
}

bool is_div_form(const SpelledNorm& norm, const Node& root) {
  return norm.quotient->producer()->is("Div") && square_behind(root);
}

/// ONNX Runtime takes any operand with one axis, of a Mul that reads `quotient`, for the scale.
bool may_meet_short_scale(const Value& quotient, int64_t features) {
  return std::ranges::any_of(quotient.uses(), [&](const Use& use) {
    if (use.node->is("Cast")) return may_meet_short_scale(*use.node->output(), features);
    if (!use.node->is("Mul")) return false;
    const Value* scale = other_operand(*use.node, &quotient);
    return scale->rank() < 0 || (scale->rank() == 1 && scale->dim(0) != features);
  });
}

/// Whether ONNX Runtime, having fused the Div form, still loads the model and survives an empty
/// input.
bool survives_fusing(const SpelledNorm& norm) {
  const auto sizes = norm.sizes();
  return norm.x->rank() >= 2 && sizes && element_count(*sizes) >= 2 &&
         !(norm.scale && has_one_element(*norm.scale)) &&
         !may_meet_short_scale(*norm.quotient, sizes->back());
}

/// No standard operator serves below opset 23, but ONNX Runtime fuses this one spelling itself.
Outcome emit_div_form(const SpelledNorm& norm, Patch& patch) {
  const DType type = norm.quotient->dtype;
  const Value* x = emit_cast(patch, norm.x, type);
  const Value* square = patch.add("Pow", {x, patch.scalar(type, 2)});
  const Value* mean = emit_mean(patch, square, {-1});
  const Value* padded = patch.add("Add", {mean, patch.scalar(type, norm.epsilon)});
  return patch.replace(norm.quotient, patch.add("Div", {x, patch.add("Sqrt", {padded})}));
}

Outcome fuse_rms_norm(const Node& root, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm) return no_quotient(root, false);
  if (norm->is_centred) return no_match();
  if (patch.opset() >= 23) {
    if (auto reason = obstacle(*norm, patch)) return *reason;
    return emit_standard("RMSNormalization", emit_cast(patch, norm->x, norm->result->dtype), *norm,
                         patch);
  }
  if (!norm->quotient || norm->gain != 1 || norm->axes != Ints{-1} || is_div_form(*norm, root)) {
    return no_match();
  }
  if (!survives_fusing(*norm)) {
    return decline("runtime-would-fail",
                   "ONNX Runtime fuses only rows of a fixed size, with a scale for each feature");
  }
  return emit_div_form(*norm, patch);
}

/// Writes the square as a Mul, by which ONNX Runtime recognises no normalization.
Outcome hide_from_runtime(const Node& root, FusedOnLoading in_input, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm || !norm->quotient || !is_div_form(*norm, root)) return no_match();
  const bool is_harmed = norm->is_centred ? in_input == Never && runtime_fusion_of(root) != Never &&
                                                !patch.target().allows(kLargeMean)
                                          : !survives_fusing(*norm);
  if (!is_harmed) return no_match();
  const Node& square = *square_behind(root);
  return patch.replace(square.output(), patch.add("Mul", {square.input(0), square.input(0)}));
}

}  // namespace

Rules norm_rules(const NormRoots& fused_on_loading) {
  const auto knowing_input = [&](Outcome (*rewrite)(const Node&, FusedOnLoading, Patch&)) {
    return [=](const Match& m, Patch& patch) {
      const auto found = fused_on_loading.find(m.root().output()->name);
      return rewrite(m.root(), found == fused_on_loading.end() ? Never : found->second, patch);
    };
  };
  return {
      {"layer-norm", "Fuses a spelled-out layer normalization into LayerNormalization",
       op(kRootOps), knowing_input(fuse_layer_norm), kRegroups, kFusion},
      {"instance-norm",
       "Fuses a spelled-out normalization over dynamic spatial axes into InstanceNormalization",
       op(kRootOps), fuse_instance_norm, kRegroups, kFusion},
      {"rms-norm",
       "Fuses an RMS normalization into RMSNormalization; below opset 23, respells it as ONNX "
       "Runtime fuses it on loading",
       op(kRootOps), fuse_rms_norm, kRegroups, kFusion},
      {"keep-norm-apart",
       "Respells a normalization that ONNX Runtime would fuse at the cost of digits or a crash",
       op("Sqrt"), knowing_input(hide_from_runtime), kExact},
  };
}

}  // namespace onnx_opt
