// A nearest 2x Resize and the 3x3 Conv after it, without the upsampled image.
//
// Each input pixel appears twice along an axis, so two of the three taps (a, b, c) always meet the
// same pixel. An even output is a*x[i-1] + (b+c)*x[i], and an odd one (a+b)*x[i] + c*x[i+1]. In two
// dimensions that is 4 products for each output in place of 9, from 16/9 as many weights.

#include <algorithm>
#include <array>

#include "ops/resize.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/slicing.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

/// Whether output pixel i is input pixel i / 2, rounded down, when the size doubles.
bool repeats_pixels(const ops::Resize& resize) {
  using enum ops::Resize::Alignment;
  using enum ops::Resize::Nearest;
  if (resize.mode != ops::Resize::Mode::Nearest) return false;
  if (resize.alignment == Asymmetric)
    return resize.nearest != Ceil && resize.nearest != RoundPreferCeil;
  if (resize.alignment == TfHalfPixel) return resize.nearest == Floor;
  return resize.alignment != AlignCorners && resize.alignment != TfCropAndResize &&
         (resize.nearest == RoundPreferFloor || resize.nearest == RoundPreferCeil);
}

bool doubles_image(const Node& node) {
  const Value& from = *node.input(0);
  const auto resize = ops::resize_of(node);
  if (!resize || !repeats_pixels(*resize) || resize->axes != Ints{0, 1, 2, 3}) return false;
  return resize->scales == Numbers{1, 1, 2, 2} ||
         (resize->aspect_policy == ops::Resize::AspectPolicy::Stretch &&
          resize->sizes == Dims{from.dim(0), from.dim(1), from.dim(2) * 2, from.dim(3) * 2});
}

bool is_plain_3x3(const Node& conv) {
  const Tensor& weight = conv.input(1)->constant;
  const auto window = ops::window_of(conv);
  return weight && is_plain_float(weight.dtype()) && window && window->kernel == Dims{3, 3} &&
         (window->pads_to_same() || window->pads == Ints{1, 1, 1, 1}) && window->groups == 1 &&
         !window->is_strided() && !window->is_dilated();
}

/// Which of the old taps (a, b, c) add up to each of four new ones, along one axis.
using TapSums = std::array<std::array<double, 3>, 4>;

/// The weight as [outputs, inputs, 4, 4].
const Value* emit_summed_taps(Patch& patch, const Value* weight, const TapSums& sums) {
  Numbers matrix;
  for (size_t from = 0; from < 9; ++from) {
    for (size_t to = 0; to < 16; ++to) {
      matrix.push_back(sums[to / 4][from / 3] * sums[to % 4][from % 3]);
    }
  }
  const Tensor& taps = weight->constant;
  const Value* rows = patch.add("Reshape", {weight, patch.ints({taps.size() / 9, 9})});
  return patch.add("MatMul", {rows, emit_numbers(patch, taps.dtype(), {9, 16}, matrix)});
}

const Value* emit_with_dims(Patch& patch, const Value* x, const Ints& dims) {
  return patch.add("Reshape", {x, patch.ints(dims)});
}

const Value* emit_conv_transpose(Patch& patch, const Node& conv, const Value* x) {
  constexpr TapSums kSums = {{{0, 0, 1}, {0, 1, 1}, {1, 1, 0}, {1, 0, 0}}};
  const Tensor& old = conv.input(1)->constant;
  const Value* taps = emit_with_dims(patch, emit_summed_taps(patch, conv.input(1), kSums),
                                     {old.dim(0), old.dim(1), 4, 4});
  Inputs inputs = inputs_of(conv);
  inputs[0] = x;
  inputs[1] = emit_transpose(patch, taps, {1, 0, 2, 3});
  return patch.add(
      "ConvTranspose", inputs,
      {{"kernel_shape", Ints{4, 4}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}});
}

/// One 2x2 Conv gives the four outputs between each four inputs as channels. DepthToSpace puts them
/// in place, one pixel too many on each side.
const Value* emit_sub_pixel_conv(Patch& patch, const Node& conv, const Value* x) {
  constexpr TapSums kSums = {{{1, 1, 0}, {0, 0, 1}, {1, 0, 0}, {0, 1, 1}}};
  const int64_t outputs = conv.input(1)->constant.dim(0);
  const int64_t channels = conv.input(1)->constant.dim(1);
  const Value* taps = emit_with_dims(patch, emit_summed_taps(patch, conv.input(1), kSums),
                                     {outputs, channels, 2, 2, 2, 2});
  const Value* by_phase = emit_transpose(patch, taps, {2, 4, 0, 1, 3, 5});
  Inputs inputs = {x, emit_with_dims(patch, by_phase, {4 * outputs, channels, 2, 2})};
  if (conv.input(2)) inputs.push_back(emit_concat(patch, Inputs(4, conv.input(2)), 0));

  const Value* phases =
      patch.add("Conv", inputs, {{"kernel_shape", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}});
  const Value* image = patch.add("DepthToSpace", {phases}, {{"blocksize", int64_t{2}}});
  return emit_ranges(patch, image, {{2, 1, -1}, {3, 1, -1}});
}

Outcome fuse_upsampling(const Node& conv, Patch& patch) {
  // Measured in ONNX Runtime: with fewer channels, moving the data costs what the products save.
  constexpr int64_t kMinChannels = 64;
  const Node* resize = private_producer(conv.input(0), Trait::Resizes, conv);
  if (!resize || !doubles_image(*resize) || !is_plain_3x3(conv)) {
    return no_match();
  }
  const Tensor& weight = conv.input(1)->constant;
  if (weight.dim(1) < kMinChannels || weight.dim(0) == 0) {
    return decline("few-channels", "with under {} channels it would be no faster", kMinChannels);
  }
  const int64_t growth = byte_size(weight.dtype(), weight.size() / 9 * 7 + 3 * weight.dim(0)) +
                         cost_of_copy(*conv.input(1));
  if (!fits(growth, patch)) return too_large(growth);

  // ONNX Runtime has its blocked layout for Conv alone, in float32, and up to opset 21. Against
  // that, a ConvTranspose is no gain on large images, so the portable target chooses alike.
  const bool prefers_conv = weight.dtype() == DType::Float && patch.opset() <= 21;
  const Value* x = resize->input(0);
  return patch.replace(conv.output(), prefers_conv ? emit_sub_pixel_conv(patch, conv, x)
                                                   : emit_conv_transpose(patch, conv, x));
}

}  // namespace

Rules upsampling_rules() {
  return {
      {"upsample-conv",
       "Does a nearest 2x Resize and a 3x3 Conv in 4/9 of the products, as a ConvTranspose or a "
       "2x2 Conv with DepthToSpace",
       op("Conv"), fuse_upsampling, kRegroups, kFusion},
  };
}

}  // namespace onnx_opt
