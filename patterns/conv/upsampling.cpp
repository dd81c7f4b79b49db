// A Resize that enlarges an image and the Conv after it, with the products done on the small image.
//
// A 1x1 Conv mixes only channels and a Resize only positions, so the two commute.
//
// After a nearest 2x Resize each pixel appears twice along an axis, so two of a 3x3 Conv's taps (a,
// b, c) always meet the same pixel. An even output is a*x[i-1] + (b+c)*x[i], and an odd one
// (a+b)*x[i] + c*x[i+1]. In two dimensions that is 4 products for each output in place of 9, from
// 16/9 as many weights.

#include <algorithm>
#include <array>

#include "ops/resize.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_slice.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

// Measured in ONNX Runtime: with fewer channels, moving the data costs what the products save.
constexpr int64_t kMinChannels = 64;

/// Whether output pixel i is input pixel i / factor, rounded down.
bool repeats_pixels(const ops::Resize& resize, int64_t factor) {
  using enum ops::Resize::Alignment;
  using enum ops::Resize::Nearest;
  if (resize.mode != ops::Resize::Mode::Nearest) return false;
  if (resize.alignment == Asymmetric) {
    return resize.nearest == Floor || resize.nearest == ByDirection ||
           (resize.nearest == RoundPreferFloor && factor == 2);
  }
  if (resize.alignment == TfHalfPixel) return resize.nearest == Floor;
  return resize.alignment != AlignCorners && resize.alignment != TfCropAndResize &&
         (resize.nearest == RoundPreferFloor || resize.nearest == RoundPreferCeil);
}

/// How often a Resize repeats each row and column of an image, if that is 2, 4, 8 or 16; else 0.
int64_t repeats_of(const Node& node) {
  const Value& from = *node.input(0);
  const auto resize = ops::resize_of(node);
  if (!resize || from.rank() != 4 || resize->axes != Ints{0, 1, 2, 3}) return 0;
  for (const int64_t factor : {2, 4, 8, 16}) {
    const auto scale = static_cast<double>(factor);
    const bool has_factor = resize->scales == Numbers{1, 1, scale, scale} ||
                            (resize->aspect_policy == ops::Resize::AspectPolicy::Stretch &&
                             resize->sizes == Dims{from.dim(0), from.dim(1), from.dim(2) * factor,
                                                   from.dim(3) * factor});
    if (has_factor && repeats_pixels(*resize, factor)) return factor;
  }
  return 0;
}

bool is_pointwise(const Node& conv) {
  const auto window = ops::window_of(conv);
  return window && window->is_pointwise() && conv.input(1)->constant;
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

/// What the model gains when `channels` of the inputs of `weight` get 16 taps for 9.
int64_t growth_by_summed_taps(const Value& weight, int64_t channels) {
  return byte_size(weight.dtype, weight.constant.dim(0) * (7 * channels + 3)) +
         cost_of_copy(weight);
}

Outcome fuse_upsampling(const Node& conv, Patch& patch) {
  const Node* resize = private_producer(conv.input(0), Trait::Resizes, conv);
  if (!resize || is_pointwise(conv)) return no_match();
  if (repeats_of(*resize) != 2) {
    return decline("not-doubled", "{} does not just repeat each pixel twice", resize->label());
  }
  if (!is_plain_3x3(conv)) return decline("other-window", "it is no plain, padded 3x3 Conv");
  const Tensor& weight = conv.input(1)->constant;
  if (weight.dim(1) < kMinChannels || weight.dim(0) == 0) {
    return decline("few-channels", "with under {} channels it would be no faster", kMinChannels);
  }
  const int64_t growth = growth_by_summed_taps(*conv.input(1), weight.dim(1));
  if (!fits(growth, patch)) return too_large(growth);

  // ONNX Runtime has its blocked layout for Conv alone, in float32, and up to opset 21. Against
  // that, a ConvTranspose is no gain on large images, so the portable target chooses alike.
  const bool prefers_conv = weight.dtype() == DType::Float && patch.opset() <= 21;
  const Value* x = resize->input(0);
  return patch.replace(conv.output(), prefers_conv ? emit_sub_pixel_conv(patch, conv, x)
                                                   : emit_conv_transpose(patch, conv, x));
}

/// Whether each new pixel is a weighted mean of old ones of its own channel, and there are more.
bool only_enlarges(const Node& node) {
  const Value& from = *node.input(0);
  const auto resize = ops::resize_of(node);
  if (!resize || !resize->scales || !resize->sizes ||
      resize->alignment == ops::Resize::Alignment::TfCropAndResize ||
      resize->aspect_policy != ops::Resize::AspectPolicy::Stretch) {
    return false;
  }
  for (size_t i = 0; i < resize->axes.size(); ++i) {
    const int64_t axis = resize->axes[i];
    const bool by_size = resize->scales->empty();
    const bool keeps = by_size ? (*resize->sizes)[i] == from.dim(axis) : (*resize->scales)[i] == 1;
    const bool grows =
        by_size ? provably_le(from.dim(axis), (*resize->sizes)[i]) : (*resize->scales)[i] > 1;
    if (!keeps && (axis < 2 || !grows)) return false;
  }
  return true;
}

Outcome convolve_first(const Node& conv, Patch& patch) {
  const Node* resize = private_producer(conv.input(0), Trait::Resizes, conv);
  if (!resize || !is_pointwise(conv)) return no_match();
  if (!only_enlarges(*resize)) {
    return decline("not-enlarged", "{} is not proven to only enlarge the image", resize->label());
  }
  const Dim& outputs = conv.input(1)->dim(0);
  if (!provably_le(outputs, resize->input(0)->dim(1))) {
    return decline("more-channels", "{} would have more channels to enlarge", resize->label());
  }
  Inputs inputs = inputs_of(*resize);
  inputs[0] = patch.copy_of(conv, {resize->input(0), conv.input(1), conv.input(2)}).output();
  if (auto decoded = ops::resize_of(*resize).value(); !decoded.sizes->empty()) {
    for (size_t i = 0; i < decoded.axes.size(); ++i) {
      if (decoded.axes[i] == 1) (*decoded.sizes)[i] = outputs;
    }
    inputs[3] = emit_sizes(patch, *decoded.sizes);
  }
  return patch.replace(conv.output(), patch.copy_of(*resize, inputs).output());
}

const Value* emit_repeated(Patch& patch, const Value* x, int64_t factor) {
  if (factor == 1) return x;
  const auto scale = static_cast<double>(factor);
  const Value* no_region = patch.constant(Tensor::zeros(DType::Float, {0}));
  return patch.add("Resize",
                   {x, no_region, patch.numbers(DType::Float, {4}, Numbers{1, 1, scale, scale})},
                   {{"coordinate_transformation_mode", std::string("asymmetric")},
                    {"nearest_mode", std::string("floor")}});
}

/// Some operands of a Concat of channels, and the positions of their channels in it.
struct Parts {
  Inputs images;
  Ints channels;
};

/// The parts, all of which come from a Resize that repeats pixels, as one image that doubles.
const Value* emit_doubled(Patch& patch, const Parts& parts) {
  Inputs halves;
  for (const Value* image : parts.images) {
    const Node& resize = *image->producer();
    halves.push_back(emit_repeated(patch, resize.input(0), repeats_of(resize) / 2));
  }
  return emit_repeated(patch, emit_concat(patch, halves, 1), 2);
}

/// Conv(Concat(a, b)) -> Conv(a) + Conv(b), where one of the rules above then takes Conv(a).
Outcome convolve_parts(const Node& conv, Patch& patch) {
  const Node* concat = private_producer(conv.input(0), "Concat", conv);
  const auto window = ops::window_of(conv);
  if (!concat || !window || window->groups != 1 || patch.opset() < 11 ||
      normalized_axis(concat->int_attr("axis", 0), concat->output()->rank()) != 1 ||
      !(is_pointwise(conv) || is_plain_3x3(conv))) {
    return no_match();
  }
  const Value* weight = conv.input(1);
  Parts enlarged, others;
  for (const Value* image : concat->inputs()) {
    if (image->rank() < 2 || !image->dim(1).is_constant()) return no_match();
    const Node* resize = private_producer(image, Trait::Resizes, *concat);
    const bool gains =
        resize && (window->is_pointwise() ? enlarged.images.empty() && only_enlarges(*resize) &&
                                                provably_le(weight->dim(0), image->dim(1))
                                          : repeats_of(*resize) > 0);
    Parts& parts = gains ? enlarged : others;
    parts.images.push_back(image);
    for (int64_t i = 0; i < image->dim(1).offset(); ++i)
      parts.channels.push_back(std::ssize(enlarged.channels) + std::ssize(others.channels));
  }
  if (enlarged.images.empty()) return no_match();
  const int64_t channels = std::ssize(enlarged.channels);
  if (channels < kMinChannels) {
    return decline("few-channels", "with under {} channels it would be no faster", kMinChannels);
  }
  const int64_t growth =
      window->is_pointwise() ? cost_of_copy(*weight) : growth_by_summed_taps(*weight, channels);
  if (!fits(growth, patch)) return too_large(growth);

  const auto emit_part = [&](const Value* image, const Parts& parts, const Value* bias) {
    const Value* columns =
        patch.add("Gather", {weight, patch.ints(parts.channels)}, {{"axis", int64_t{1}}});
    return patch.copy_of(conv, {image, columns, bias}).output();
  };
  const Value* image =
      window->is_pointwise() ? enlarged.images.front() : emit_doubled(patch, enlarged);
  const Value* sum = emit_part(image, enlarged, conv.input(2));
  if (!others.images.empty()) {
    sum = patch.add("Add", {sum, emit_part(emit_concat(patch, others.images, 1), others, nullptr)});
  }
  patch.known_to_pay();
  return patch.replace(conv.output(), sum);
}

}  // namespace

Rules upsampling_rules() {
  return {
      {"upsample-conv",
       "Does a nearest 2x Resize and a 3x3 Conv in 4/9 of the products, as a ConvTranspose or a "
       "2x2 Conv with DepthToSpace",
       op("Conv"), fuse_upsampling, kRegroups, kFusion},
      {"conv-before-resize", "Does a 1x1 Conv before the Resize that enlarges its input",
       op("Conv"), convolve_first, kRegroups, kFusion},
      {"split-upsampled-conv",
       "Convolves the enlarged operands of a Concat by themselves, so that the two rules above "
       "apply",
       op("Conv"), convolve_parts, kRegroups},
  };
}

}  // namespace onnx_opt
