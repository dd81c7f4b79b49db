#include <algorithm>

#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

/// ONNX Runtime keeps an image in its blocked layout through a BatchNormalization, and not through
/// arithmetic with a constant.
bool feeds_blocked_layer(const Value& image) {
  return image.rank() == 4 && std::ranges::any_of(image.uses(), [](const Use& use) {
           return use.index == 0 &&
                  (use.node->is("Conv") || has_trait(*use.node, Trait::PoolsGlobally));
         });
}

/// x * scale + shift along the channels of an image, as it ends a group normalization.
Outcome fuse_channel_affine(const Node& add, Patch& patch) {
  // The variance and epsilon add up to exactly 1, and cuDNN refuses an epsilon of 0.
  constexpr double kEpsilon = 0x1p-10;
  const auto shifted = constant_operation(add);
  if (!shifted || patch.opset() < 9) return no_match();
  const Node* mul = private_producer(shifted->x, "Mul", add);
  const auto scaled = mul ? constant_operation(*mul) : std::nullopt;
  const Value* x = scaled ? scaled->x : shifted->x;
  const bool saves_a_pass = scaled && scaled->constant->constant.size() > 1;
  if (x->dtype != DType::Float || x->rank() < 3 || x->rank() > 5 ||
      !(saves_a_pass || (x->producer() && feeds_blocked_layer(*add.output())))) {
    return no_match();
  }
  if (!patch.target().prefers("batch-norm-for-affine")) {
    return decline("no-faster", "{} runs it no faster", patch.target().name());
  }
  const auto shift = per_channel(*shifted->constant, *x, 1);
  const auto scale =
      scaled ? per_channel(*scaled->constant, *x, 1) : Numbers(shift ? shift->size() : 0, 1);
  if (!scale || !shift) return decline("not-per-channel", "a constant varies within a channel");

  const int64_t channels = std::ssize(*scale);
  const int64_t growth = 4 * byte_size(x->dtype, channels);
  if (!fits(growth, patch)) return too_large(growth);
  Inputs inputs = {x};
  for (const Numbers& numbers :
       {*scale, *shift, Numbers(channels, 0), Numbers(channels, 1 - kEpsilon)}) {
    inputs.push_back(emit_numbers(patch, x->dtype, {channels}, numbers));
    if (!inputs.back()) return no_match();
  }
  return patch.replace(add.output(), patch.add("BatchNormalization", inputs,
                                               {{"epsilon", static_cast<float>(kEpsilon)}}));
}

}  // namespace

Rules channel_affine_rules() {
  return {{"channel-affine",
           "Does a per-channel Mul and Add in one pass, as BatchNormalization, for ONNX Runtime",
           op("Add"), fuse_channel_affine, kRegroups}};
}

}  // namespace onnx_opt
