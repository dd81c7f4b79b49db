// Folds what stands next to a layer with constant weights into that layer.

#include <algorithm>
#include <cmath>

#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kLayers =
    "Conv|ConvTranspose|Gemm|BatchNormalization|InstanceNormalization|LayerNormalization";

bool is_inference_only(const Node& norm) {
  const auto extra_outputs = norm.outputs().subspan(1);
  return norm.int_attr("training_mode", 0) == 0 && norm.int_attr("spatial", 1) == 1 &&
         std::ranges::all_of(extra_outputs, [](const Value* output) { return !output; });
}

std::optional<Affine> batch_norm_affine(const Node& norm) {
  std::vector<Numbers> parameters;
  for (const Value* input : norm.inputs().subspan(1)) {
    if (!input->constant || input->rank() != 1 || !same_shape(*input, *norm.input(1))) {
      return std::nullopt;
    }
    parameters.push_back(input->constant.to_doubles());
  }
  if (parameters.size() != 4 || !is_inference_only(norm)) return std::nullopt;
  Affine affine{parameters[0], parameters[1]};
  const Numbers& mean = parameters[2];
  const Numbers& variance = parameters[3];
  for (size_t c = 0; c < mean.size(); ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + norm.float_attr("epsilon", 1e-5F));
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

/// The dims under which one factor for each output channel broadcasts against the layer's weight.
Ints factor_dims(const Node& layer, int64_t channels) {
  Ints dims(layer.input(1)->rank(), 1);
  const bool is_last = layer.is("Gemm") && layer.int_attr("transB", 0) == 0;
  (is_last ? dims.back() : dims.front()) = channels;
  return dims;
}

/// A ConvTranspose's weight is [inputs, outputs / group, ...], so the factors differ by group.
const Value* emit_transposed_factors(Patch& patch, const Node& layer, const Numbers& scale) {
  const Tensor& weight = layer.input(1)->constant;
  const int64_t groups = layer.int_attr("group", 1);
  if (weight.rank() < 2 || groups < 1 || weight.dim(0) % groups != 0 ||
      weight.dim(1) * groups != std::ssize(scale)) {
    return nullptr;
  }
  Ints dims(weight.rank(), 1);
  dims[0] = groups == 1 ? 1 : weight.dim(0);
  dims[1] = weight.dim(1);
  Numbers factors;
  for (int64_t input = 0; input < dims[0]; ++input) {
    const auto first = scale.begin() + input / (weight.dim(0) / groups) * dims[1];
    factors.insert(factors.end(), first, first + dims[1]);
  }
  return emit_numbers(patch, weight.dtype(), dims, factors);
}

const Value* emit_scaled_weight(Patch& patch, const Node& layer, const Numbers& scale) {
  const Value* weight = layer.input(1);
  const Value* factors =
      layer.is("ConvTranspose")
          ? emit_transposed_factors(patch, layer, scale)
          : emit_numbers(patch, weight->dtype, factor_dims(layer, std::ssize(scale)), scale);
  return factors ? patch.add("Mul", {weight, factors}) : nullptr;
}

/// What the layer adds to each of its output channels.
std::optional<Numbers> bias_of(const Node& layer, int64_t channels) {
  const Value* bias = layer.input(2);
  if (!bias) return Numbers(channels, 0);
  if (!layer.is("Gemm")) {
    const bool is_vector = bias->constant && bias->constant.dims() == Ints{channels};
    return is_vector ? std::optional(bias->constant.to_doubles()) : std::nullopt;
  }
  auto numbers = per_channel(*bias, *layer.output(), 1);
  if (!numbers) return std::nullopt;
  for (double& number : *numbers) number *= layer.float_attr("beta", 1);
  return numbers;
}

Outcome apply_to_layer(const Node& root, const Node& layer, const Affine& affine, Patch& patch) {
  const int64_t channels = std::ssize(affine.scale);
  const Value* weight = layer.input(1);
  auto bias = bias_of(layer, channels);
  if (!weight->constant || !bias) {
    return decline("not-constant", "the weights of {} are not plain constants", layer.label());
  }
  const bool scales = std::ranges::count(affine.scale, 1.0) != channels;
  if (scales && !fits(cost_of_copy(*weight), patch)) return too_large(cost_of_copy(*weight));

  for (int64_t c = 0; c < channels; ++c)
    (*bias)[c] = (*bias)[c] * affine.scale[c] + affine.shift[c];
  Inputs inputs = inputs_of(layer);
  inputs.resize(std::max<size_t>(inputs.size(), 3));
  inputs[1] = scales ? emit_scaled_weight(patch, layer, affine.scale) : weight;
  inputs[2] = emit_numbers(patch, weight->dtype, {channels}, *bias);
  if (!inputs[1] || !inputs[2]) return decline("not-finite", "the new weights would not be finite");
  const bool needs_bias = layer.input(2) || std::ranges::count(*bias, 0.0) != channels;
  if (!needs_bias) inputs.pop_back();

  Attributes attributes = layer.attributes;
  if (layer.is("Gemm")) attributes = with_attribute(std::move(attributes), {"beta", 1.0F});
  return patch.replace(root.output(), patch.add(layer.op, inputs, std::move(attributes)));
}

/// The axis of the layer's result along which its weight and bias vary.
std::optional<int64_t> channel_axis(const Node& layer) {
  const int64_t rank = layer.output()->rank();
  if (rank < 2 || layer.input(1)->rank() < 1 || !is_plain_float(layer.output()->dtype) ||
      !is_inference_only(layer)) {
    return std::nullopt;
  }
  if (!layer.is("LayerNormalization")) return 1;
  const auto axis = normalized_axis(layer.int_attr("axis", -1), rank);
  return axis == rank - 1 && layer.input(1)->rank() == 1 ? axis : std::nullopt;
}

Outcome fold_batch_norm(const Node& norm, Patch& patch) {
  const Node* layer = private_producer(norm.input(0), kLayers, norm);
  if (!layer || channel_axis(*layer) != 1) return no_match();
  const auto affine = batch_norm_affine(norm);
  if (!affine) return decline("not-constant", "its statistics are not constants");
  if (layer->output()->dim(1) != std::ssize(affine->scale)) return no_match();
  return apply_to_layer(norm, *layer, *affine, patch);
}

Outcome fold_arithmetic(const Node& node, Patch& patch) {
  const auto operation = constant_operation(node);
  const Node* layer = operation ? private_producer(operation->x, kLayers, node) : nullptr;
  const auto axis = layer ? channel_axis(*layer) : std::nullopt;
  if (!axis) return no_match();
  const auto affine = affine_of(node, *axis);
  if (!affine) return decline("not-per-channel", "the constant varies within a channel");
  return apply_to_layer(node, *layer, *affine, patch);
}

/// The number with which a Pad fills, if it fills with one.
std::optional<double> fill_of(const Node& pad) {
  if (pad.string_attr("mode", "constant") != "constant") return std::nullopt;
  return pad.input(2) ? single_number(pad.input(2)) : pad.float_attr("value", 0);
}

/// A Pad's amounts as a Conv lists them, if it only adds to spatial axes.
std::optional<Ints> spatial_pads(const Node& pad) {
  const int64_t rank = pad.input(0)->rank();
  auto pads = ints_operand(pad, "pads", 1);
  if (!pads || rank < 3) return std::nullopt;
  if (pad.input(3)) {
    const auto axes = known_ints(pad.input(3));
    if (!axes || pads->size() != 2 * axes->size()) return std::nullopt;
    Ints all(2 * rank, 0);
    for (size_t i = 0; i < axes->size(); ++i) {
      const auto axis = normalized_axis((*axes)[i], rank);
      if (!axis) return std::nullopt;
      all[*axis] = (*pads)[i];
      all[*axis + rank] = (*pads)[i + axes->size()];
    }
    pads = all;
  }
  if (std::ssize(*pads) != 2 * rank) return std::nullopt;
  Ints spatial;
  for (int64_t i = 0; i < 2 * rank; ++i) {
    const bool is_spatial = i % rank >= 2;
    if ((*pads)[i] < 0 || (!is_spatial && (*pads)[i] != 0)) return std::nullopt;
    if (is_spatial) spatial.push_back((*pads)[i]);
  }
  return spatial;
}

/// Whether the layer's own padding acts as if it held `fill`.
bool pads_with(const Node& layer, double fill, const Value& x) {
  if (layer.is("MaxPool")) {
    const auto clamp = x.producer() ? clamp_of(*x.producer()) : std::nullopt;
    return (std::isinf(fill) && fill < 0) || (clamp && fill <= clamp->low);
  }
  const Ints own = layer.ints_attr("pads");
  const bool counts_padding = layer.is("Conv") || layer.int_attr("count_include_pad", 0) != 0 ||
                              std::ranges::count(own, 0) == std::ssize(own);
  return fill == 0 && counts_padding;
}

/// Runtimes refuse a pool with a window that lies wholly in the padding.
bool pool_accepts(const Node& pool, const Ints& pads) {
  const Ints kernel = pool.ints_attr("kernel_shape");
  const Ints dilations = pool.ints_attr("dilations");
  if (pool.output(1) || pool.int_attr("ceil_mode", 0) != 0 || 2 * kernel.size() != pads.size() ||
      std::ranges::count(dilations, 1) != std::ssize(dilations)) {
    return false;
  }
  for (size_t i = 0; i < pads.size(); ++i) {
    if (pads[i] >= kernel[i % kernel.size()]) return false;
  }
  return true;
}

Outcome fold_padding(const Node& layer, Patch& patch) {
  const Node* pad = produced_by(layer.input(0), "Pad");
  if (!pad) return no_match();
  const auto fill = fill_of(*pad);
  if (!fill || !pads_with(layer, *fill, *pad->input(0))) {
    return decline("other-fill", "{} does not fill as {} does", pad->label(), layer.op);
  }
  // Were a MaxPool left as the only reader, ONNX Runtime would wrongly fold the Pad into it.
  const auto keeps_pad = [&](const Use& use) {
    return use.node->is("MaxPool") && !pads_with(*use.node, *fill, *pad->input(0));
  };
  if (std::ranges::any_of(pad->output()->uses(), keeps_pad)) {
    return decline("pad-stays", "a MaxPool needs {} anyway", pad->label());
  }
  auto pads = spatial_pads(*pad);
  if (!pads) return decline("not-spatial", "{} does more than widen spatial axes", pad->label());
  if (layer.string_attr("auto_pad", "NOTSET").starts_with("SAME")) {
    return decline("auto-pad", "the padding of {} depends on its input's size", layer.label());
  }
  const Ints own = layer.ints_attr("pads", Ints(pads->size(), 0));
  if (own.size() != pads->size()) return no_match();
  for (size_t i = 0; i < own.size(); ++i) (*pads)[i] += own[i];
  if (!layer.is("Conv") && !pool_accepts(layer, *pads)) {
    return decline("window-in-padding", "a window might hold nothing but padding");
  }

  Attributes attributes = with_attribute(layer.attributes, {"pads", *pads});
  attributes = with_attribute(std::move(attributes), {"auto_pad", std::string("NOTSET")});
  if (layer.is("AveragePool")) {
    attributes = with_attribute(std::move(attributes), {"count_include_pad", int64_t{1}});
  }
  Inputs inputs = inputs_of(layer);
  inputs[0] = pad->input(0);
  return patch.replace(layer.output(), patch.add(layer.op, inputs, std::move(attributes)));
}

}  // namespace

Rules layer_rules() {
  return {
      {"fold-batch-norm",
       "Folds a BatchNormalization into the Conv, ConvTranspose or Gemm before it",
       op("BatchNormalization"), fold_batch_norm, kRegroups, kFusion},
      {"fold-affine",
       "Folds a per-channel Mul, Div, Add or Sub into the Conv, ConvTranspose, Gemm or "
       "normalization before it",
       op("Add|Sub|Mul|Div"), fold_arithmetic, kRegroups},
      {"fold-pad", "Folds a Pad into the padding of the Conv or pool after it",
       op("Conv|AveragePool|MaxPool"), fold_padding, kExact},
  };
}

}  // namespace onnx_opt
