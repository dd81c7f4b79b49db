// Convolution, pooling, resampling and Fourier transforms.

#include <algorithm>
#include <cmath>

#include "ops/resize.hpp"
#include "ops/window.hpp"
#include "shape/elements.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

using ops::Window;

/// How far the window can move along spatial axis `axis`.
Dim travel(const Dim& size, const Window& window, size_t axis) {
  return size + window.pad_begin(axis) + window.pad_end(axis) - window.extent(axis);
}

Dim positions(const Dim& size, const Window& window, size_t axis) {
  const int64_t stride = window.strides[axis];
  return window.pads_to_same() ? ceil_div(size, stride)
                               : floor_div(travel(size, window, axis), stride) + 1;
}

/// The size that gives `size` positions, padding included.
Dim covered_size(const Dim& size, const Window& window, size_t axis) {
  return (size - 1) * window.strides[axis] + window.extent(axis) + window.output_padding[axis];
}

void conv(Inference& in) {
  const size_t weights = ops::weights_input(in.node());
  if (!in.has_shape(weights)) return;
  if (!in.has_shape(0)) {
    in.out().shape.emplace(in.unknown_shape(in.rank(weights))).at(1) = in.dim(weights, 0);
    return;
  }
  const Window window = ops::read_window(in.operands());
  in.equal(in.dim(0, 1), in.dim(weights, 1) * window.groups);
  Dims& shape = in.out().shape.emplace(Dims{in.dim(0, 0), in.dim(weights, 0)});
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    shape.push_back(positions(in.shape(0)[axis + 2], window, axis));
    // The kernel must fit at least once.
    if (!window.pads_to_same()) in.require_positive(shape.back());
  }
}

void conv_transpose(Inference& in) {
  const Window window = ops::read_window(in.operands());
  Dims& shape = in.out().shape.emplace(Dims{in.dim(0, 0), in.dim(1, 1) * window.groups});
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim& size = in.shape(0)[axis + 2];
    const Dim covered = covered_size(size, window, axis);
    if (!window.output_shape.empty()) {
      shape.emplace_back(window.output_shape[axis]);
    } else if (!window.pads_to_same()) {
      shape.push_back(covered - window.pad_begin(axis) - window.pad_end(axis));
    } else {
      // Runtimes disagree where reaching the same size needs more than cropping.
      const Dim same = size * window.strides[axis];
      const bool is_agreed = window.output_padding[axis] == 0 && provably_le(same, covered);
      shape.push_back(is_agreed ? same : in.unknown(axis + 2));
    }
  }
}

/// Absent where the standard and ONNX Runtime disagree.
std::optional<Dim> pooled_size(const Node& node, const Dim& size, const Window& window,
                               size_t axis) {
  const int64_t stride = window.strides[axis];
  if (window.pads_to_same() && window.dilations[axis] != 1) return std::nullopt;
  // Division rounds toward zero in some runtimes, where the window does not fit even once.
  if (!window.pads_to_same() && provably_le(travel(size, window, axis), -1)) return std::nullopt;
  if (window.pads_to_same() || !window.ceil_mode) return positions(size, window, axis);
  Dim count = ceil_div(travel(size, window, axis), stride) + 1;
  // A last window that starts in the padding is dropped, which opset 22 is the first to say.
  if (provably_le(window.pad_end(axis) + stride, window.extent(axis))) return count;
  const Dim started = ceil_div(size + window.pad_begin(axis), stride);
  if (node.opset() >= 22 || provably_le(count, started)) return min_of(count, started);
  return std::nullopt;
}

void pool(Inference& in) {
  const Window window = ops::read_window(in.operands());
  Dims shape = in.shape(0);
  const size_t first = in.node().int_attr("channels_last", 0) != 0 ? 1 : 2;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    // Runtimes give a window that overhangs by less than its stride one position.
    const auto room = travel(shape[axis + 2], window, axis).constant();
    if (room && *room <= -window.strides[axis] && !window.pads_to_same())
      in.cannot_run(
          text("its window is larger than axis {} of {}", axis + 2, dims_text(in.shape(0))));
    const auto size = pooled_size(in.node(), shape[first + axis], window, axis);
    shape[first + axis] = size ? *size : in.unknown(first + axis);
  }
  in.out(0).shape = in.out(1).shape = shape;
}

std::optional<Dim> scaled_size(const Dim& size, double scale) {
  if (const auto exact = as_dyadic(scale)) {
    return floor_div(size * exact->numerator, exact->denominator);
  }
  if (!size.is_constant()) return std::nullopt;
  // Runtimes multiply in either precision.
  const double wide = std::floor(static_cast<double>(size.offset()) * scale);
  const float narrow = std::floor(static_cast<float>(size.offset()) * static_cast<float>(scale));
  constexpr double kLargest = 1e15;
  if (wide != narrow || std::abs(wide) > kLargest) return std::nullopt;
  return static_cast<int64_t>(wide);
}

void resize(Inference& in) {
  const ops::Resize resize = ops::read_resize(in.operands());
  const bool stretches = resize.aspect_policy == ops::Resize::AspectPolicy::Stretch;
  const bool crops = resize.alignment == ops::Resize::Alignment::TfCropAndResize;
  Dims& shape = in.out().shape.emplace(in.shape(0));
  for (size_t index = 0; index < resize.axes.size(); ++index) {
    const int64_t axis = resize.axes[index];
    std::optional<Dim> size;
    if (resize.scales && !resize.scales->empty() && !crops)
      size = scaled_size(shape[axis], (*resize.scales)[index]);
    if (resize.sizes && !resize.sizes->empty() && stretches) size = (*resize.sizes)[index];
    shape[axis] = size ? *size : in.unknown(axis);
  }
}

void grid_sample(Inference& in) {
  Dims& shape = in.out().shape.emplace(Dims{in.equal(in.dim(0, 0), in.dim(1, 0)), in.dim(0, 1)});
  for (int64_t axis = 1; axis + 1 < in.rank(1); ++axis) shape.push_back(in.dim(1, axis));
}

void roi_align(Inference& in) {
  in.out().shape = {in.dim(1, 0), in.dim(0, 1), in.node().int_attr("output_height", 1),
                    in.node().int_attr("output_width", 1)};
}

void max_unpool(Inference& in) {
  if (in.has_input(2)) {
    const Dims* given = in.elements(2);
    in.out().shape = given ? *given : in.unknown_shape(in.rank(0));
    return;
  }
  const Window window = ops::read_window(in.operands());
  Dims& shape = in.out().shape.emplace(in.shape(0));
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    Dim& size = shape[axis + 2];
    size = covered_size(size, window, axis) - window.pad_begin(axis) - window.pad_end(axis);
  }
}

void columns_to_image(Inference& in) {
  const auto axes = in.length(1);
  if (!axes) return;
  Dims& shape = in.out().shape.emplace(in.unknown_shape(2 + *axes));
  shape[0] = in.dim(0, 0);
  if (const Dims* block = in.elements(2)) shape[1] = in.divide(in.dim(0, 1), product(*block));
  if (const Dims* image = in.elements(1)) std::ranges::copy(*image, shape.begin() + 2);
}

Dim frequencies(const Dim& length, bool is_one_sided) {
  return is_one_sided ? floor_div(length, 2) + 1 : length;
}

void fourier_transform(Inference& in) {
  const Node& node = in.node();
  const bool is_one_sided = node.int_attr("onesided", 0) != 0;
  const bool is_real = is_one_sided && node.int_attr("inverse", 0) != 0;
  const std::optional<Dim> given_axis =
      in.has_input(2) ? in.scalar(2) : node.int_attr("axis", node.opset() < 20 ? 1 : -2);
  if (!given_axis || !given_axis->is_constant()) {
    in.out().shape = in.unknown_shape(in.rank(0));
    return;
  }
  const int64_t axis = axis_in(given_axis->offset(), in.rank(0));
  Dims& shape = in.out().shape.emplace(in.shape(0));
  const Dim whole = is_real ? (shape[axis] - 1) * 2 : shape[axis];
  const auto length = in.has_input(1) ? in.scalar(1) : whole;
  shape[axis] = length ? frequencies(*length, is_one_sided && !is_real) : in.unknown(axis);
  shape.back() = is_real ? 1 : 2;
}

void short_time_fourier_transform(Inference& in) {
  Dims& shape = in.out().shape.emplace(Dims{in.dim(0, 0), in.unknown(1), in.unknown(2), 2});
  const auto length = in.has_shape(2) ? in.dim(2, 0) : in.scalar(3);
  if (!length) return;
  shape[2] = frequencies(*length, in.node().int_attr("onesided", 1) != 0);
  const auto step = in.scalar(1);
  if (!step || !provably_le(1, *step)) return;
  // Runtimes refuse a signal that is shorter than one frame.
  in.require_at_most(*length, in.dim(0, 1));
  shape[1] = floor_div(in.dim(0, 1) - *length, *step) + 1;
}

constexpr ShapeRule kRules[] = {
    {Trait::Convolves, conv, 0},
    {"ConvInteger", conv, 0, has_type<DType::Int32>},
    {"QLinearConv", conv, 0, has_type_of<7>},
    {"ConvTranspose", conv_transpose, 2},
    {Trait::Pools, pool, 1, has_type<DType::Int64, 1>},
    {"com.microsoft.QLinearAveragePool", pool},
    {Trait::Resizes, resize},
    {"GridSample", grid_sample, 2},
    {"RoiAlign", roi_align, 2},
    {"MaxUnpool", max_unpool},
    {"Col2Im", columns_to_image},
    {"DFT", fourier_transform},
    {"STFT", short_time_fourier_transform},
};

}  // namespace

std::span<const ShapeRule> spatial_shape_rules() { return kRules; }

}  // namespace onnx_opt
