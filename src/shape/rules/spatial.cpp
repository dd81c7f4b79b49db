// Convolution, pooling, resampling and Fourier transforms.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "shape/elements.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// How a kernel moves along one spatial axis.
struct Window {
  /// The kernel's size with its dilation.
  Dim extent;
  Dim stride;
  Dim pad_begin;
  Dim pad_end;
  bool pads_to_same = false;
  bool is_dilated = false;
};

int64_t entry(const Node& node, std::string_view attribute, size_t index, int64_t fallback) {
  const Ints* values = node.attribute<Ints>(attribute);
  return values && !values->empty() ? values->at(index) : fallback;
}

Window window_of(const Inference& in, int64_t axis, const Dim& kernel) {
  const Node& node = in.node();
  const std::string auto_pad = node.string_attr("auto_pad", "NOTSET");
  const int64_t index = axis - 2;
  const int64_t dilation = entry(node, "dilations", index, 1);
  Window window{.extent = (kernel - 1) * dilation + 1,
                .stride = entry(node, "strides", index, 1),
                .pads_to_same = auto_pad.starts_with("SAME"),
                .is_dilated = dilation != 1};
  if (auto_pad != "VALID") {
    window.pad_begin = entry(node, "pads", index, 0);
    window.pad_end = entry(node, "pads", index + in.rank(0) - 2, 0);
  }
  return window;
}

/// How far the window can move.
Dim travel(const Dim& size, const Window& window) {
  return size + window.pad_begin + window.pad_end - window.extent;
}

Dim positions(const Dim& size, const Window& window) {
  return window.pads_to_same ? ceil_div(size, window.stride)
                             : floor_div(travel(size, window), window.stride) + 1;
}

template <size_t Weights>
void conv(Inference& in) {
  if (!in.has_shape(Weights)) return;
  if (!in.has_shape(0)) {
    in.out().shape.emplace(in.unknown_shape(in.rank(Weights))).at(1) = in.dim(Weights, 0);
    return;
  }
  in.equal(in.dim(0, 1), in.dim(Weights, 1) * in.node().int_attr("group", 1));
  Dims& shape = in.out().shape.emplace(Dims{in.dim(0, 0), in.dim(Weights, 0)});
  for (int64_t axis = 2; axis < in.rank(0); ++axis) {
    const Window window = window_of(in, axis, in.dim(Weights, axis));
    shape.push_back(positions(in.dim(0, axis), window));
    // The kernel must fit at least once.
    if (!window.pads_to_same) in.require_positive(shape.back());
  }
}

void conv_transpose(Inference& in) {
  const Node& node = in.node();
  const Ints given = node.ints_attr("output_shape");
  Dims& shape =
      in.out().shape.emplace(Dims{in.dim(0, 0), in.dim(1, 1) * node.int_attr("group", 1)});
  for (int64_t axis = 2; axis < in.rank(0); ++axis) {
    const Window window = window_of(in, axis, in.dim(1, axis));
    const Dim& size = in.dim(0, axis);
    const int64_t extra = entry(node, "output_padding", axis - 2, 0);
    const Dim unpadded = (size - 1) * window.stride + window.extent + extra;
    if (!given.empty()) {
      shape.emplace_back(given.at(given.size() - (in.rank(0) - axis)));
    } else if (!window.pads_to_same) {
      shape.push_back(unpadded - window.pad_begin - window.pad_end);
    } else {
      // Runtimes disagree where reaching the same size needs more than cropping.
      const bool is_agreed = extra == 0 && provably_le(size * window.stride, unpadded);
      shape.push_back(is_agreed ? size * window.stride : in.unknown(axis));
    }
  }
}

/// Absent where the standard and ONNX Runtime disagree.
std::optional<Dim> pooled_size(const Node& node, const Dim& size, const Window& window) {
  if (window.pads_to_same && window.is_dilated) return std::nullopt;
  // Division rounds toward zero in some runtimes, where the window does not fit even once.
  if (!window.pads_to_same && provably_le(travel(size, window), -1)) return std::nullopt;
  if (window.pads_to_same || node.int_attr("ceil_mode", 0) == 0) return positions(size, window);
  Dim count = ceil_div(travel(size, window), window.stride) + 1;
  // A last window that starts in the padding is dropped, which opset 22 is the first to say.
  if (provably_le(window.pad_end + window.stride, window.extent)) return count;
  const Dim started = ceil_div(size + window.pad_begin, window.stride);
  if (node.opset() >= 22 || provably_le(count, started)) return min_of(count, started);
  return std::nullopt;
}

void pool(Inference& in) {
  const Ints kernel = in.node().ints_attr("kernel_shape");
  Dims shape{in.dim(0, 0), in.dim(0, 1)};
  for (int64_t axis = 2; axis < in.rank(0); ++axis) {
    const auto size =
        pooled_size(in.node(), in.dim(0, axis), window_of(in, axis, kernel.at(axis - 2)));
    shape.push_back(size ? *size : in.unknown(axis));
  }
  in.out(0).shape = in.out(1).shape = shape;
}

void global_pool(Inference& in) {
  Dims& shape = in.out().shape.emplace(Dims{in.dim(0, 0), in.dim(0, 1)});
  shape.resize(in.rank(0), 1);
}

std::optional<std::vector<double>> resize_scales(const Node& node) {
  if (const auto* listed = node.attribute<std::vector<float>>("scales")) {
    return std::vector<double>(listed->begin(), listed->end());
  }
  const Value* scales = node.input(node.op == "Upsample" || node.opset() < 11 ? 1 : 2);
  if (!scales || !scales->constant || scales->constant.size() == 0) return std::nullopt;
  return scales->constant.to_doubles();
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
  const Node& node = in.node();
  Ints axes = node.ints_attr("axes");
  if (axes.empty()) {
    axes.resize(in.rank(0));
    std::iota(axes.begin(), axes.end(), 0);
  }
  const bool stretches = node.string_attr("keep_aspect_ratio_policy", "stretch") == "stretch";
  const bool crops = node.string_attr("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  const Dims* sizes = in.elements(3);
  const auto scales = resize_scales(node);
  Dims& shape = in.out().shape.emplace(in.shape(0));
  for (size_t index = 0; index < axes.size(); ++index) {
    const int64_t axis = axis_in(axes[index], in.rank(0));
    std::optional<Dim> size;
    if (scales && !crops) size = scaled_size(shape[axis], scales->at(index));
    if (sizes && !sizes->empty() && stretches) size = sizes->at(index);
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
  const Ints kernel = in.node().ints_attr("kernel_shape");
  Dims& shape = in.out().shape.emplace(in.shape(0));
  for (int64_t axis = 2; axis < in.rank(0); ++axis) {
    const Window window = window_of(in, axis, kernel.at(axis - 2));
    shape[axis] =
        (shape[axis] - 1) * window.stride + window.extent - window.pad_begin - window.pad_end;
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
    {"Conv DeformConv com.microsoft.FusedConv", conv<1>, 0},
    {"ConvInteger", conv<1>, 0, has_type<DType::Int32>},
    {"QLinearConv", conv<3>, 0, has_type_of<7>},
    {"ConvTranspose", conv_transpose, 2},
    {"AveragePool LpPool MaxPool", pool, 1, has_type<DType::Int64, 1>},
    {"GlobalAveragePool GlobalLpPool GlobalMaxPool", global_pool},
    {"Resize Upsample", resize},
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
