// Spelled-out layer, instance and RMS normalizations, each in the form that its target runs
// fastest.

#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/norm/spelled_out.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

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
  if (sizes->size() > 1 && produced_by(norm.x, "Add")) {
    return decline("several-axes-after-add",
                   "ONNX Runtime would merge it with the Add as if it had one axis");
  }
  const auto new_bytes = [&](const Value* parameter) {
    const bool is_filled = !parameter || has_one_element(*parameter);
    return is_filled ? byte_size(norm.result->dtype, element_count(*sizes)) : 0;
  };
  const int64_t growth = new_bytes(norm.scale) + (norm.shift ? new_bytes(norm.shift) : 0);
  if (!fits(growth, patch)) return too_large(growth);
  return std::nullopt;
}

Outcome emit_standard(std::string_view op, const SpelledNorm& norm, Patch& patch) {
  Inputs inputs = {emit_cast(patch, norm.x, norm.result->dtype), emit_norm_scale(patch, norm)};
  if (!inputs[1]) return decline("not-finite", "its scale is not finite");
  if (norm.shift) inputs.push_back(emit_norm_shift(patch, norm));
  const Attributes attributes = {{"axis", norm.axes.front()},
                                 {"epsilon", static_cast<float>(norm.epsilon)}};
  return patch.replace(norm.result, patch.add(op, inputs, attributes));
}

/// Whether each channel is normalized over all its positions, of which there is no fixed number.
bool is_instance_norm(const SpelledNorm& norm) {
  return norm.is_centred && norm.is_over_last_axes() && !norm.sizes() &&
         norm.x->rank() == 2 + std::ssize(norm.axes) && norm.x->dim(1).is_constant() &&
         norm.x->dtype == DType::Float && norm.result->dtype == DType::Float;
}

/// Other rules then fold a constant scale and shift into the new node.
Outcome fuse_instance_norm(const Node& root, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm || !is_instance_norm(*norm)) return no_match();
  const int64_t channels = norm->x->dim(1).offset();
  const int64_t growth = 2 * byte_size(DType::Float, channels);
  if (!fits(growth, patch)) return too_large(growth);
  const Value* scale = emit_numbers(patch, DType::Float, {channels}, Numbers(channels, norm->gain));
  if (!scale) return decline("not-finite", "its scale is not finite");
  const Value* shift = patch.constant(Tensor::zeros(DType::Float, {channels}));
  return patch.replace(norm->result, patch.add("InstanceNormalization", {norm->x, scale, shift},
                                               {{"epsilon", static_cast<float>(norm->epsilon)}}));
}

Outcome fuse_layer_norm(const Node& root, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm || !norm->is_centred) return no_match();
  if (auto reason = obstacle(*norm, patch)) return *reason;
  if (patch.opset() >= 17) return emit_standard("LayerNormalization", *norm, patch);
  return decline(patch.target().prefers("newer-opset") ? "needs-opset-17" : "opset-too-old",
                 "LayerNormalization needs opset 17, and the model has {}", patch.opset())
      .advise("add --opset 17");
}

/// Whether the quotient is x / Sqrt(ReduceMean(Pow(x, 2)) + epsilon) already.
bool is_div_form(const SpelledNorm& norm, const Node& root) {
  const Node* sum = produced_by(root.input(0), "Add");
  const Node* mean = sum ? produced_by(constant_operation(*sum)->x, "ReduceMean") : nullptr;
  return root.is("Sqrt") && norm.quotient->producer()->is("Div") && mean &&
         produced_by(mean->input(0), "Pow");
}

const Value* emit_mean_of_last_axis(Patch& patch, const Value* x) {
  if (patch.opset() >= 18) return patch.add("ReduceMean", {x, patch.ints({-1})});
  const Ints axes = {patch.opset() >= 11 ? -1 : x->rank() - 1};
  return patch.add("ReduceMean", {x}, {{"axes", axes}});
}

/// No standard operator serves below opset 23, but ONNX Runtime fuses this one spelling itself.
Outcome emit_div_form(const SpelledNorm& norm, Patch& patch) {
  const DType type = norm.quotient->dtype;
  const Value* x = emit_cast(patch, norm.x, type);
  const Value* square = patch.add("Pow", {x, patch.scalar(type, 2)});
  const Value* mean = emit_mean_of_last_axis(patch, square);
  const Value* padded = patch.add("Add", {mean, patch.scalar(type, norm.epsilon)});
  return patch.replace(norm.quotient, patch.add("Div", {x, patch.add("Sqrt", {padded})}));
}

Outcome fuse_rms_norm(const Node& root, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm || norm->is_centred) return no_match();
  if (patch.opset() >= 23) {
    if (auto reason = obstacle(*norm, patch)) return *reason;
    return emit_standard("RMSNormalization", *norm, patch);
  }
  if (!norm->quotient || norm->gain != 1 || norm->axes != Ints{-1} || is_div_form(*norm, root)) {
    return no_match();
  }
  return emit_div_form(*norm, patch);
}

}  // namespace

Rules norm_rules() {
  return {
      {"layer-norm", "Fuses a spelled-out layer normalization into LayerNormalization",
       op(kRootOps), fuse_layer_norm, kRegroups, kFusion},
      {"instance-norm",
       "Fuses a spelled-out normalization over dynamic spatial axes into InstanceNormalization",
       op(kRootOps), fuse_instance_norm, kRegroups, kFusion},
      {"rms-norm",
       "Fuses an RMS normalization into RMSNormalization; below opset 23, respells it as ONNX "
       "Runtime fuses it on loading",
       op(kRootOps), fuse_rms_norm, kRegroups, kFusion},
  };
}

}  // namespace onnx_opt
