// Resize and Upsample. Every mode is separable, so the axes are resized one after another.

#include <algorithm>
#include <cmath>

#include "exec/kernels/support.hpp"
#include "exec/program.hpp"
#include "ops/resize.hpp"

namespace onnx_opt::kernels {
namespace {

using Settings = ops::Resize;
using Mode = Settings::Mode;
using Alignment = Settings::Alignment;
using Nearest = Settings::Nearest;
using AspectPolicy = Settings::AspectPolicy;

/// How one axis changes. The arithmetic is float32, as in ONNX Runtime, so that ties fall alike.
struct AxisMap {
  int64_t axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  float scale = 1;
  /// `to` before it was rounded down.
  float exact_to = 0;
  float roi_start = 0;
  float roi_end = 1;

  /// The coordinate in the input of a position in the output.
  float source(int64_t position, Alignment alignment) const {
    const auto x = static_cast<float>(position);
    const auto length = static_cast<float>(from);
    const float half_pixel = (x + 0.5F) / scale - 0.5F;
    switch (alignment) {
      case Alignment::HalfPixel:
        return half_pixel;
      case Alignment::HalfPixelSymmetric:
        return length / 2 * (1 - static_cast<float>(to) / exact_to) + half_pixel;
      case Alignment::PytorchHalfPixel:
        return to > 1 ? half_pixel : 0;
      case Alignment::AlignCorners:
        return to > 1 ? x * (length - 1) / static_cast<float>(to - 1) : 0;
      case Alignment::Asymmetric:
        return x / scale;
      case Alignment::TfHalfPixel:
        return (x + 0.5F) / scale;
      default:
        if (to <= 1) return (roi_start + roi_end) / 2 * (length - 1);
        return roi_start * (length - 1) +
               x * (roi_end - roi_start) * (length - 1) / static_cast<float>(to - 1);
    }
  }

  bool is_identity() const { return from == to && scale == 1 && roi_start == 0 && roi_end == 1; }
};

void apply_sizes(const Ints& sizes, AspectPolicy policy, std::vector<AxisMap>& maps) {
  for (size_t i = 0; i < maps.size(); ++i) {
    maps[i].to = sizes[i];
    maps[i].exact_to = static_cast<float>(sizes[i]);
    if (maps[i].from > 0) maps[i].scale = maps[i].exact_to / static_cast<float>(maps[i].from);
  }
  if (policy == AspectPolicy::Stretch || maps.empty()) return;
  const auto [smallest, largest] = std::ranges::minmax(maps, {}, &AxisMap::scale);
  for (AxisMap& map : maps) {
    map.scale = policy == AspectPolicy::NotLarger ? smallest.scale : largest.scale;
    map.exact_to = map.scale * static_cast<float>(map.from);
    map.to = checked_size(std::round(map.exact_to));
  }
}

std::vector<AxisMap> axis_maps(const Tensor& x, const Settings& settings) {
  std::vector<AxisMap> maps;
  for (const int64_t axis : settings.axes) maps.push_back({.axis = axis, .from = x.dim(axis)});
  for (size_t i = 0; settings.roi && i < maps.size(); ++i) {
    maps[i].roi_start = static_cast<float>((*settings.roi)[i]);
    maps[i].roi_end = static_cast<float>((*settings.roi)[maps.size() + i]);
  }
  require(settings.scales.has_value(), "the scales must be numbers");
  const std::vector<double>& scales = *settings.scales;
  const Ints sizes = constants_of(settings.sizes.value()).value();
  if (!sizes.empty()) apply_sizes(sizes, settings.aspect_policy, maps);
  for (size_t i = 0; i < scales.size(); ++i) {
    require(scales[i] > 0, "a scale must be positive, not {}", scales[i]);
    maps[i].scale = static_cast<float>(scales[i]);
    maps[i].exact_to = maps[i].scale * static_cast<float>(maps[i].from);
    maps[i].to = maps[i].scale == 1 ? maps[i].from : checked_size(maps[i].exact_to);
  }
  return maps;
}

int64_t clamped_position(double position, int64_t size) {
  return std::clamp<int64_t>(numeric_cast<int64_t>(position), 0, size - 1);
}

float round_to_nearest(float x, Nearest nearest, float scale) {
  switch (nearest) {
    case Nearest::RoundPreferFloor:
      return std::ceil(x - 0.5F);
    case Nearest::RoundPreferCeil:
      return std::floor(x + 0.5F);
    case Nearest::Floor:
      return std::floor(x);
    case Nearest::Ceil:
      return std::ceil(x);
    default:
      return scale < 1 ? std::ceil(x) : std::floor(x);
  }
}

Tensor pick_nearest(const KernelCall& call, const Tensor& x, const AxisMap& map,
                    const Settings& settings) {
  Tensor table = call.allocate(DType::Int64, {map.to});
  const auto positions = table.mutable_values<int64_t>();
  for (int64_t i = 0; i < map.to; ++i) {
    const float source = map.source(i, settings.alignment);
    positions[i] =
        clamped_position(round_to_nearest(source, settings.nearest, map.scale), map.from);
  }
  return take(call, x, map.axis, positions);
}

/// For each output position, `width` input positions and their weights.
struct Filter {
  int64_t width = 0;
  Ints positions;
  std::vector<double> weights;
};

Filter make_filter(const KernelCall& call, const AxisMap& map, const Settings& settings) {
  // Antialiasing stretches the filter over all the inputs that one output replaces.
  const double stretch = settings.antialias ? std::max(1.0, 1.0 / map.scale) : 1;
  const int64_t reach = checked_size(std::ceil(stretch * (settings.mode == Mode::Cubic ? 2 : 1)));
  Filter filter{.width = 2 * reach};
  call.runtime().buffers.check_size(DType::Double, {map.to, filter.width});
  for (int64_t i = 0; i < map.to; ++i) {
    const double source = map.source(i, settings.alignment);
    double total = 0;
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      const double position = std::floor(source) + static_cast<double>(tap);
      const double distance = std::abs(position - source) / stretch;
      double weight = settings.mode == Mode::Cubic
                          ? cubic_weight(distance, settings.cubic_coefficient)
                          : std::max(0.0, 1 - distance);
      const bool outside = position < 0 || position >= static_cast<double>(map.from);
      if (outside && settings.exclude_outside) weight = 0;
      filter.positions.push_back(clamped_position(position, map.from));
      filter.weights.push_back(weight);
      total += weight;
    }
    for (double& weight : std::span(filter.weights).last(filter.width)) weight /= total;
  }
  return filter;
}

template <class T>
void apply_filter(const KernelCall& call, const Tensor& x, const AxisMap& map, const Filter& filter,
                  Tensor& y) {
  const int64_t inner = product(x.dims(), map.axis + 1, x.rank());
  const T* input = x.values<T>().data();
  T* output = y.mutable_values<T>().data();
  parallel_ranges(call, y.size() / inner, inner * filter.width, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* plane = input + row / map.to * map.from * inner;
      const int64_t first_tap = row % map.to * filter.width;
      T* __restrict sum = output + row * inner;
      std::fill_n(sum, inner, 0);
      for (int64_t tap = first_tap; tap < first_tap + filter.width; ++tap) {
        const auto weight = static_cast<T>(filter.weights[tap]);
        const T* __restrict source = plane + filter.positions[tap] * inner;
        for (int64_t i = 0; i < inner; ++i) sum[i] += weight * source[i];
      }
    }
  });
}

Tensor interpolate(const KernelCall& call, const Tensor& x, const AxisMap& map,
                   const Settings& settings) {
  Tensor y = call.allocate(x.dtype(), with_size(x.dims(), map.axis, map.to));
  const Filter filter = make_filter(call, map, settings);
  with_float_type(x.dtype(), [&]<class T>(T) { apply_filter<T>(call, x, map, filter, y); });
  return y;
}

/// Overwrites the outputs that lie outside the input, which only a crop's can.
Tensor extrapolated(const KernelCall& call, const Tensor& resized, const std::vector<AxisMap>& maps,
                    float fill) {
  Tensor y = copy_of(call, resized);
  const Tensor value = Tensor::scalar(y.dtype(), fill);
  const Ints strides = strides_of(y.dims());
  for (const AxisMap& map : maps) {
    for (int64_t i = 0; i < map.to; ++i) {
      const float source = map.source(i, Alignment::TfCropAndResize);
      if (source >= 0 && source <= static_cast<float>(map.from - 1)) continue;
      copy_region(call, with_size(y.dims(), map.axis, 1), value, {Ints(y.rank(), 0)}, y,
                  {strides, i * strides[map.axis]});
    }
  }
  return y;
}

void resize(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Settings settings = ops::read_resize(operands_of(call));
  std::vector<AxisMap> maps = axis_maps(x, settings);
  std::erase_if(maps, [](const AxisMap& map) { return map.is_identity(); });
  Ints dims = x.dims();
  for (const AxisMap& map : maps) dims[map.axis] = map.to;
  if (element_count(dims) == 0) return call.set_output(0, call.allocate(x.dtype(), dims));
  require(x.size() > 0, "an empty tensor cannot be enlarged");

  Tensor y = x;
  if (settings.mode != Mode::Nearest) {
    y = converted(call, x, x.dtype() == DType::Double ? DType::Double : DType::Float).aligned();
  }
  // The innermost axis is the slowest to resize, so it goes first, before the others have grown.
  std::ranges::sort(maps, std::greater(), &AxisMap::axis);
  for (const AxisMap& map : maps) {
    y = settings.mode == Mode::Nearest ? pick_nearest(call, y, map, settings)
                                       : interpolate(call, y, map, settings);
  }
  if (settings.alignment == Alignment::TfCropAndResize)
    y = extrapolated(call, y, maps, settings.extrapolation_value);
  call.set_output(0, converted(call, y, x.dtype()));
}

}  // namespace

void add_resize_kernels(KernelTable& table) {
  table.add(moving({.op = "Upsample", .since = 7, .until = 9}), resize);
  table.add(moving({.op = "Resize", .since = 10}), resize);
}

}  // namespace onnx_opt::kernels
