// Folds what stands next to a layer with constant weights into that layer.

#include <algorithm>
#include <cmath>

#include "ops/pad.hpp"
#include "ops/product.hpp"
#include "ops/reduction.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// The node with a weight and a bias for each channel that gives `x` to `reader` alone.
const Node* private_layer(const Value* x, const Node& reader) {
  const Node* layer = private_producer(x, Trait::PlainConv | Trait::NormalizesChannels, reader);
  return layer ? layer : private_producer(x, "Gemm|LayerNormalization", reader);
}

/// The dims under which one factor for each output channel broadcasts against the layer's weight.
Ints factor_dims(const Node& layer, int64_t channels) {
  Ints dims(layer.input(1)->rank(), 1);
  const bool is_last = layer.is("Gemm") && !ops::read_product(layer).transpose_b;
  (is_last ? dims.back() : dims.front()) = channels;
  return dims;
}

/// A ConvTranspose's weight is [inputs, outputs / group, ...], so the factors differ by group.
const Value* emit_transposed_factors(Patch& patch, const Node& layer, const Numbers& scale) {
  const Tensor& weight = layer.input(1)->constant;
  const auto window = ops::window_of(layer);
  const int64_t groups = window ? window->groups : 0;
  if (groups < 1 || weight.dim(0) % groups != 0 || weight.dim(1) * groups != std::ssize(scale)) {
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
  for (double& number : *numbers) number *= ops::read_product(layer).addend_scale;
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
  const bool is_last = ops::normalized_axes_of(layer) == ops::AxisSpan{rank - 1, rank};
  return is_last && layer.input(1)->rank() == 1 ? std::optional(rank - 1) : std::nullopt;
}

Outcome fold_batch_norm(const Node& norm, Patch& patch) {
  const Node* layer = private_layer(norm.input(0), norm);
  if (!layer && produced_by(norm.input(0), Trait::PlainConv | Trait::PlainProduct) &&
      !norm.input(0)->only_reader()) {
    return decline("shared", "'{}' has other readers", norm.input(0)->name);
  }
  if (!layer || channel_axis(*layer) != 1) return no_match();
  const auto affine = batch_norm_affine(norm);
  if (!affine) return decline("not-constant", "its statistics are not constants");
  if (layer->output()->dim(1) != std::ssize(affine->scale)) return no_match();
  return apply_to_layer(norm, *layer, *affine, patch);
}

Outcome fold_arithmetic(const Node& node, Patch& patch) {
  const auto operation = constant_operation(node);
  const Node* layer = operation ? private_layer(operation->x, node) : nullptr;
  const auto axis = layer ? channel_axis(*layer) : std::nullopt;
  if (!axis) return no_match();
  const auto affine = affine_of(node, *axis);
  if (!affine) return decline("not-per-channel", "the constant varies within a channel");
  return apply_to_layer(node, *layer, *affine, patch);
}

/// Whether the layer's own padding acts as if it held `fill`.
bool pads_with(const Node& layer, double fill, const Value& x) {
  if (layer.is("MaxPool")) {
    const auto clamp = x.producer() ? clamp_of(*x.producer()) : std::nullopt;
    return (std::isinf(fill) && fill < 0) || (clamp && fill <= clamp->low);
  }
  const auto window = ops::window_of(layer);
  return fill == 0 && window &&
         (layer.is("Conv") || window->counts_padding || !window->is_padded());
}

/// Runtimes refuse a pool with a window that lies wholly in the padding.
bool pool_accepts(const Node& pool, const ops::Window& window, const Ints& pads) {
  if (pool.output(1) || window.ceil_mode || window.is_dilated()) return false;
  for (size_t i = 0; i < pads.size(); ++i) {
    if (provably_le(window.kernel[i % window.rank()], pads[i])) return false;
  }
  return true;
}

Outcome fold_padding(const Node& layer, Patch& patch) {
  const Node* pad = produced_by(layer.input(0), "Pad");
  const auto padding = pad ? ops::pad_of(*pad) : std::nullopt;
  const auto window = ops::window_of(layer);
  if (!padding || !window) return no_match();
  const auto fill = padding->fill;
  if (padding->mode != ops::Pad::Mode::Constant || !fill ||
      !pads_with(layer, *fill, *pad->input(0))) {
    return decline("other-fill", "{} does not fill as {} does", pad->label(), layer.op);
  }
  // Were a MaxPool left as the only reader, ONNX Runtime would wrongly fold the Pad into it.
  const auto keeps_pad = [&](const Use& use) {
    return use.node->is("MaxPool") && !pads_with(*use.node, *fill, *pad->input(0));
  };
  if (std::ranges::any_of(pad->output()->uses(), keeps_pad)) {
    return decline("pad-stays", "a MaxPool needs {} anyway", pad->label());
  }
  auto pads = padding->spatial_amounts();
  if (!pads) return decline("not-spatial", "{} does more than widen spatial axes", pad->label());
  if (window->pads_to_same()) {
    return decline("auto-pad", "the padding of {} depends on its input's size", layer.label());
  }
  for (size_t i = 0; i < pads->size(); ++i) (*pads)[i] += window->pads.at(i);
  if (!layer.is("Conv") && !pool_accepts(layer, *window, *pads)) {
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
