#include "precision/integer/layers.hpp"

#include <algorithm>

#include "ops/product.hpp"
#include "ops/traits.hpp"
#include "precision/ranges.hpp"
#include "precision/scheme.hpp"

namespace onnx_opt {
namespace {

using Kind = Layer::Kind;

std::optional<Layer> as_layer(const Node& node) {
  constexpr int64_t kFewestWeights = 256;
  const auto layer = [&](Kind kind, size_t input, int64_t axis) -> std::optional<Layer> {
    const Value* weight = node.input(input);
    const Node* transpose = kind == Kind::Product || kind == Kind::Embedding
                                ? produced_by(weight, "Transpose")
                                : nullptr;
    if (transpose) weight = transpose->input(0);
    if (!weight || !is_weight(*weight) || weight->constant.size() < kFewestWeights) return {};
    if (!node.output() || (kind == Kind::Embedding && weight->rank() != 2)) return {};
    if (axis < 0) axis += weight->rank();
    const bool swaps = transpose && transpose->ints_attr("perm") != Ints{0, 1};
    return Layer{&node, kind, input, axis, weight, swaps ? 1 - axis : axis};
  };
  if (node.is("Gather") && node.int_attr("axis", 0) == 0) return layer(Kind::Embedding, 0, 0);
  if (node.is("Conv")) return layer(Kind::Conv, 1, 0);
  if (const auto product = ops::product_of(&node);
      product && !product->transpose_a && product->b->rank() == 2) {
    return layer(Kind::Product, 1, product->transpose_b ? 0 : 1);
  }
  if (has_trait(node, Trait::Recurrent) || node.is("ConvTranspose")) {
    return layer(Kind::Other, 1, 1);
  }
  if (has_trait(node, Trait::PlainProduct) || node.is("com.microsoft.Attention")) {
    return layer(Kind::Other, 1, -1);
  }
  return std::nullopt;
}

bool only_layers_read(const Value& weight) {
  return !weight.is_output() && std::ranges::all_of(weight.uses(), [&](const Use& use) {
    if (use.node->is("Transpose") && weight.constant) return only_layers_read(*use.node->output());
    const std::optional<Layer> layer = as_layer(*use.node);
    return layer && layer->input == use.index;
  });
}

bool is_worth_quantizing(const Value& weight) {
  if (!only_layers_read(weight)) return false;
  Range range;
  range.include(weight.constant);
  return !range.has_fill && range.is_finite;
}

}  // namespace

std::vector<Layer> find_layers(const Model& model) {
  std::vector<Layer> layers;
  for (const Node* node : all_nodes(model.graph())) {
    const std::optional<Layer> layer = as_layer(*node);
    if (layer && is_worth_quantizing(*layer->source)) layers.push_back(*layer);
  }
  for (Layer& embedding : layers) {
    if (embedding.kind != Kind::Embedding) continue;
    for (Layer& product : layers) {
      if (product.kind != Kind::Product || product.source != embedding.source ||
          product.source_axis != embedding.source_axis)
        continue;
      product.is_tied = embedding.is_tied = true;
    }
  }
  return layers;
}

bool is_convolutional(const std::vector<Layer>& layers) {
  int64_t balance = 0;
  for (const Layer& layer : layers) {
    balance += (layer.kind == Kind::Conv ? 1 : -1) * layer.source->constant.size();
  }
  return balance > 0;
}

}  // namespace onnx_opt
