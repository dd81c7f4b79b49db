#include "ops/resize.hpp"

#include "base/invalid_operand.hpp"

namespace onnx_opt::ops {
namespace {

void read_modes_since_11(const Operands& in, Resize& resize) {
  const Node& node = in.node();
  resize.alignment = in.choice<Resize::Alignment>(
      "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  resize.nearest = in.choice<Resize::Nearest>(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  resize.aspect_policy = in.choice<Resize::AspectPolicy>("keep_aspect_ratio_policy",
                                                         {"stretch", "not_larger", "not_smaller"});
  resize.cubic_coefficient = node.float_attr("cubic_coeff_a", -0.75F);
  resize.extrapolation_value = node.float_attr("extrapolation_value", 0);
  resize.exclude_outside = node.int_attr("exclude_outside", 0) != 0;
  resize.antialias = node.int_attr("antialias", 0) != 0;
  if (resize.alignment != Resize::Alignment::TfCropAndResize) return;
  resize.roi = in.numbers("roi", 1);
  if (resize.roi && resize.roi->size() != 2 * resize.axes.size())
    fail<InvalidOperand>("roi must have {} entries", 2 * resize.axes.size());
}

}  // namespace

Resize read_resize(const Operands& in) {
  const bool is_old = in.node().is("Upsample") || in.node().opset() < 11;
  const Ints axes = in.node().ints_attr("axes");
  Resize resize{.mode = in.choice<Resize::Mode>("mode", {"nearest", "linear", "cubic"}),
                .axes = axes.empty() ? first_axes(in.rank(0)) : axes_in(axes, in.rank(0)),
                .scales = in.numbers("scales", is_old ? 1 : 2),
                .sizes = in.sizes("sizes", 3)};
  if (!is_old) read_modes_since_11(in, resize);

  const size_t scales = resize.scales ? resize.scales->size() : 0;
  const size_t sizes = resize.sizes ? resize.sizes->size() : 0;
  if (scales > 0 && sizes > 0) fail<InvalidOperand>("both scales and sizes are given");
  const bool is_known = scales + sizes > 0 || (resize.scales && resize.sizes);
  if (is_known && scales + sizes != resize.axes.size())
    fail<InvalidOperand>("scales or sizes must have {} entries", resize.axes.size());
  return resize;
}

}  // namespace onnx_opt::ops
