// ONNX Runtime has its blocked layout only for images with two axes, so a sequence becomes an image
// of one row.

#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

Attributes attributes_with_one_row(const ops::Window& window, const Node& conv) {
  Attributes attributes = {{"kernel_shape", Ints{1, window.kernel[0].offset()}},
                           {"strides", Ints{1, window.strides[0]}},
                           {"dilations", Ints{1, window.dilations[0]}},
                           {"group", window.groups}};
  if (window.pads_to_same()) return with_attribute(attributes, *conv.find_attribute("auto_pad"));
  return with_attribute(attributes, {"pads", Ints{0, window.pad_begin(0), 0, window.pad_end(0)}});
}

Outcome convolve_one_row(const Node& conv, Patch& patch) {
  // The widest block, and the last opset whose Conv the runtime moves to that layout.
  constexpr int64_t kBlock = 16, kLastOpset = 21;
  // Measured: beyond this many channels, the plain kernel is as fast.
  constexpr int64_t kMaxDenseChannels = 128;
  const Tensor& weight = conv.input(1)->constant;
  const auto window = ops::window_of(conv);
  if (weight.rank() != 3 || weight.dtype() != DType::Float || !window || window->kernel[0] == 1 ||
      patch.opset() > kLastOpset) {
    return no_match();
  }
  const int64_t outputs = weight.dim(0), inputs = weight.dim(1);
  const bool is_depthwise = inputs == 1 && window->groups == outputs;
  const bool is_narrow =
      window->groups == 1 && inputs <= kMaxDenseChannels && outputs <= kMaxDenseChannels;
  if (!(is_depthwise && patch.target().prefers("depthwise-conv-as-2d")) &&
      !(is_narrow && patch.target().prefers("dense-conv-as-2d"))) {
    return decline("no-faster", "{} runs it no faster", patch.target().name());
  }
  if (outputs % kBlock != 0 || inputs * window->groups % kBlock != 0) {
    return decline("part-blocks", "its channels do not fill blocks of {}", kBlock);
  }
  if (!fits(cost_of_copy(*conv.input(1)), patch)) return too_large(cost_of_copy(*conv.input(1)));

  const Inputs operands = {emit_unsqueeze(patch, conv.input(0), {2}),
                           emit_reshaped(patch, conv.input(1), {outputs, inputs, 1, weight.dim(2)}),
                           conv.input(2)};
  const Value* row = patch.add("Conv", operands, attributes_with_one_row(*window, conv));
  // The runtime does an activation within the Conv that stands right before it.
  const Node* activation = private_reader(*conv.output(), Trait::Elementwise);
  if (activation && activation->inputs().size() != 1) activation = nullptr;
  if (activation) row = patch.copy_of(*activation, {row}).output();
  patch.known_to_pay();
  return patch.replace((activation ? *activation : conv).output(), emit_squeeze(patch, row, {2}));
}

}  // namespace

Rules one_dimensional_rules() {
  return {{"conv-as-2d", "Does a 1-D Conv as a 2-D one, for ONNX Runtime's blocked layout",
           op("Conv"), convolve_one_row, kExact}};
}

}  // namespace onnx_opt
