// Operators that read images at computed, fractional positions, and Col2Im, which writes them.

#include <algorithm>
#include <array>
#include <cmath>

#include "exec/kernels/convolution/window.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

enum class Interpolation { Linear, Nearest, Cubic };
enum class Outside { Zeros, Border, Reflection };

/// One interpolated point: a weighted sum of a plane's elements, built an axis at a time. The same
/// stencil then serves every channel.
class Stencil {
 public:
  struct Rules {
    Interpolation interpolation = Interpolation::Linear;
    Outside outside = Outside::Zeros;
    /// Whether reflection is about the centres of the outermost elements, not their edges.
    bool align_corners = false;
  };

  explicit Stencil(Rules rules) : rules_(rules) {}

  void restart() { taps_.assign(1, {0, 1}); }

  /// Adds the next inner axis, of `size` elements, sampled at `coordinate`.
  void add_axis(double coordinate, int64_t size) {
    std::swap(taps_, outer_taps_);
    taps_.clear();
    if (size == 0 || std::isnan(coordinate)) return;
    const bool nearest = rules_.interpolation == Interpolation::Nearest;
    const bool cubic = rules_.interpolation == Interpolation::Cubic;
    const double first =
        nearest ? std::nearbyint(coordinate) : std::floor(coordinate) - (cubic ? 1 : 0);
    for (int tap = 0; tap < (nearest ? 1 : cubic ? 4 : 2); ++tap) {
      const double distance = std::abs(first + tap - coordinate);
      const double weight = nearest ? 1 : cubic ? cubic_weight(distance, -0.75) : 1 - distance;
      const int64_t position = inside(first + tap, size);
      if (position < 0) continue;
      for (const Tap& outer : outer_taps_) {
        taps_.push_back({outer.offset * size + position, outer.weight * weight});
      }
    }
  }

  template <class T>
  T sample(const T* plane) const {
    double sum = 0;
    for (const Tap& tap : taps_) sum += tap.weight * plane[tap.offset];
    return static_cast<T>(sum);
  }

 private:
  struct Tap {
    int64_t offset;
    double weight;
  };

  /// The element that stands for a whole-numbered position; -1 for none.
  int64_t inside(double position, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    if (rules_.outside == Outside::Zeros && (position < 0 || position > last)) return -1;
    if (rules_.outside == Outside::Reflection && size > 1) {
      const double margin = rules_.align_corners ? 0 : 0.5;
      position = std::abs(std::remainder(position + margin, 2 * (last + 2 * margin))) - margin;
    }
    return std::clamp<int64_t>(numeric_cast<int64_t>(position), 0, size - 1);
  }

  Rules rules_;
  std::vector<Tap> taps_;
  std::vector<Tap> outer_taps_;
};

Stencil::Rules grid_rules(const KernelCall& call) {
  return {
      .interpolation = call.opset() < 20
                           ? choice<Interpolation>(call, "mode", {"bilinear", "nearest", "bicubic"})
                           : choice<Interpolation>(call, "mode", {"linear", "nearest", "cubic"}),
      .outside = choice<Outside>(call, "padding_mode", {"zeros", "border", "reflection"}),
      .align_corners = flag(call, "align_corners")};
}

template <class T>
void grid_sample(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor grid = converted(call, call.input(1), kDTypeOf<T>);
  require(x.rank() >= 3, "the input must have rank 3 or more, not {}", x.rank());
  require_rank(grid, x.rank(), "the grid");
  const int64_t axes = x.rank() - 2;
  require_dims(grid, with_size(with_size(grid.dims(), 0, x.dim(0)), axes + 1, axes), "the grid");
  const Stencil::Rules rules = grid_rules(call);
  const int64_t channels = x.dim(1);
  Tensor& y =
      call.output(0, x.dtype(), with_axis(without_axis(grid.dims(), axes + 1), 1, channels));
  if (y.size() == 0) return;

  const int64_t plane = product(x.dims(), 2, x.rank());
  const int64_t points = product(y.dims(), 2, y.rank());
  const T* input = x.values<T>().data();
  const T* coordinates = grid.values<T>().data();
  T* output = y.mutable_values<T>().data();
  parallel_ranges(call, x.dim(0) * points, 8 * channels + 64, [&](int64_t begin, int64_t end) {
    Stencil stencil(rules);
    for (int64_t point = begin; point < end; ++point) {
      stencil.restart();
      for (int64_t axis = 0; axis < axes; ++axis) {
        // The grid lists the innermost axis first, and spans each from -1 to 1.
        const T unit = coordinates[(point + 1) * axes - 1 - axis] + 1;
        const int64_t size = x.dims()[axis + 2];
        stencil.add_axis(rules.align_corners ? unit / 2 * static_cast<T>(size - 1)
                                             : (unit * static_cast<T>(size) - 1) / 2,
                         size);
      }
      const int64_t first = point / points * channels;
      for (int64_t image = first; image < first + channels; ++image) {
        output[image * points + point % points] = stencil.sample(input + image * plane);
      }
    }
  });
}

/// One axis of a region of interest, cut into bins that are each sampled several times.
struct RoiAxis {
  double start;
  double bin_size;
  int64_t samples;
  int64_t size;

  struct Point {
    std::array<int64_t, 2> position{};
    std::array<double, 2> weight{};
  };

  Point point(int64_t bin, int64_t sample) const {
    const double at =
        start +
        (static_cast<double>(bin) + (static_cast<double>(sample) + 0.5) / samples) * bin_size;
    if (!(at >= -1 && at <= static_cast<double>(size))) return {};
    const double clamped = std::clamp<double>(at, 0, static_cast<double>(size - 1));
    const auto low = static_cast<int64_t>(clamped);
    const double fraction = clamped - static_cast<double>(low);
    return {{low, std::min(low + 1, size - 1)}, {1 - fraction, fraction}};
  }
};

RoiAxis roi_axis(const KernelCall& call, double from, double to, int64_t bins, int64_t size) {
  // Far more than any image has pixels in one bin.
  constexpr int64_t kMaxSamples = 4096;
  const bool half_pixel = call.opset() >= 16 && choice(call, "coordinate_transformation_mode",
                                                       {"half_pixel", "output_half_pixel"}) == 0;
  const float scale = call.node().float_attr("spatial_scale", 1);
  const float shift = half_pixel ? 0.5F : 0;
  const float start = static_cast<float>(from) * scale - shift;
  const float length = static_cast<float>(to) * scale - shift - start;
  const float bin_size = (half_pixel ? length : std::max(length, 1.0F)) / static_cast<float>(bins);
  int64_t samples = call.node().int_attr("sampling_ratio", 0);
  if (samples <= 0) samples = numeric_cast<int64_t>(std::ceil(bin_size));
  require(samples <= kMaxSamples, "a bin cannot be sampled {} times along one axis", samples);
  return {start, bin_size, std::max<int64_t>(samples, 0), size};
}

/// The maximum is taken over the weighted corners, as ONNX's reference does.
template <class T>
T pool_bin(const T* plane, const RoiAxis& rows, const RoiAxis& columns, int64_t row, int64_t column,
           bool take_max) {
  const int64_t count = rows.samples * columns.samples;
  if (count == 0) return 0;
  double result = take_max ? -std::numeric_limits<double>::infinity() : 0;
  for (int64_t sample = 0; sample < count; ++sample) {
    const RoiAxis::Point y = rows.point(row, sample / columns.samples);
    const RoiAxis::Point x = columns.point(column, sample % columns.samples);
    for (int corner = 0; corner < 4; ++corner) {
      const double term = y.weight[corner / 2] * x.weight[corner % 2] *
                          plane[y.position[corner / 2] * columns.size + x.position[corner % 2]];
      result = take_max ? std::max(result, term) : result + term;
    }
  }
  return static_cast<T>(take_max ? result : result / static_cast<double>(count));
}

template <class T>
void roi_align(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Ints batches = ints_input(call, 2);
  const auto regions = std::ssize(batches);
  require_rank(x, 4, "the input");
  require_dims(call.input(1), {regions, 4}, "rois");
  const std::vector<double> corners = call.input(1).to_doubles();
  const bool take_max = choice(call, "mode", {"avg", "max"}) == 1;
  const int64_t channels = x.dim(1);
  const int64_t height = call.node().int_attr("output_height", 1);
  const int64_t width = call.node().int_attr("output_width", 1);
  Tensor& y = call.output(0, x.dtype(), {regions, channels, height, width});
  if (y.size() == 0) return;
  require(x.size() > 0, "the image is empty");

  const T* input = x.values<T>().data();
  T* output = y.mutable_values<T>().data();
  parallel_ranges(call, regions, 64 * y.size() / regions, [&](int64_t begin, int64_t end) {
    for (int64_t region = begin; region < end; ++region) {
      const double* corner = &corners[4 * region];
      const RoiAxis rows = roi_axis(call, corner[1], corner[3], height, x.dim(2));
      const RoiAxis columns = roi_axis(call, corner[0], corner[2], width, x.dim(3));
      const int64_t batch = checked_index(batches[region], x.dim(0));
      T* bin = output + region * channels * height * width;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T* plane = input + (batch * channels + channel) * rows.size * columns.size;
        for (int64_t i = 0; i < height * width; ++i) {
          *bin++ = pool_bin(plane, rows, columns, i / width, i % width, take_max);
        }
      }
    }
  });
}

/// The pixel along `axis` that a tap of the kernel covers at one of its stops.
int64_t covered(const Window& window, size_t axis, const Ints& stop, const Ints& tap) {
  return stop[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] -
         window.pads_begin[axis];
}

template <class T>
void col2im(KernelCall& call) {
  const Tensor& x = call.input(0);
  require_rank(x, 3, "the input");
  const Ints image = ints_input(call, 1);
  require_dims(call.input(2), {std::ssize(image)}, "block_shape");
  for (const int64_t size : image) require(size >= 0 && size <= INT32_MAX, "{} is no size", size);
  const Window window = Window::sliding(call, image);
  const int64_t taps = window.tap_count();
  const int64_t channels = x.dim(1) / taps;
  require_dims(x, {x.dim(0), channels * taps, window.position_count()}, "the input");
  Tensor y = call.zeros(x.dtype(), image_dims(x.dim(0), channels, window.image));

  const int64_t plane = window.pixel_count();
  const auto output = y.mutable_values<T>();
  Ints tap(window.image.size());
  Ints stop(window.image.size());
  int64_t first = 0;
  for (const T value : x.values<T>()) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < tap.size() && offset >= 0 && plane > 0; ++axis) {
      const int64_t position = covered(window, axis, stop, tap);
      const bool inside = position >= 0 && position < window.image[axis];
      offset = inside ? offset * window.image[axis] + position : -1;
    }
    if (offset >= 0 && plane > 0) output[first + offset] += value;
    if (!next_index(stop, window.positions) && !next_index(tap, window.kernel)) first += plane;
  }
  call.set_output(0, std::move(y));
}

/// What each tap of the kernel reads at each stop: [batch, channel * tap, stop].
template <class T>
Tensor deformed_columns(const KernelCall& call, const Window& window) {
  const Tensor& x = call.input(0);
  const int64_t groups = call.node().int_attr("offset_group", 1);
  require(groups > 0 && x.dim(1) % groups == 0, "offset_group {} does not divide the channels",
          groups);
  const int64_t axes = x.rank() - 2;
  const int64_t taps = window.tap_count();
  const int64_t stops = window.position_count();
  const int64_t all_taps = checked_product(groups, taps);
  const Tensor& offsets = call.input(2, x.dtype());
  require_dims(offsets, image_dims(x.dim(0), checked_product(all_taps, axes), window.positions),
               "offset");
  if (call.has_input(4)) {
    require_dims(call.input(4, x.dtype()), image_dims(x.dim(0), all_taps, window.positions),
                 "mask");
  }

  Tensor columns = call.allocate(x.dtype(), {x.dim(0), checked_product(x.dim(1), taps), stops});
  const int64_t channels = x.dim(1) / groups;
  const int64_t plane = window.pixel_count();
  const T* input = x.values<T>().data();
  const T* shifts = offsets.values<T>().data();
  const T* mask = call.has_input(4) ? call.input(4).values<T>().data() : nullptr;
  T* output = columns.mutable_values<T>().data();
  Stencil stencil({});
  Ints tap(axes);
  Ints stop(axes);
  for (int64_t point = 0; point < offsets.size() / axes; ++point) {
    const int64_t row = point / stops;
    stencil.restart();
    for (int64_t axis = 0; axis < axes; ++axis) {
      const double shift = shifts[(row * axes + axis) * stops + point % stops];
      stencil.add_axis(static_cast<double>(covered(window, axis, stop, tap)) + shift,
                       window.image[axis]);
    }
    for (int64_t image = row / taps * channels; image < (row / taps + 1) * channels; ++image) {
      output[(image * taps + row % taps) * stops + point % stops] =
          stencil.sample(input + image * plane) * (mask ? mask[point] : 1);
    }
    if (!next_index(stop, window.positions)) next_index(tap, window.kernel);
  }
  return columns;
}

template <class T>
void deform_conv(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& weights = call.input(1, x.dtype());
  require_rank(weights, x.rank(), "the weights");
  const Window window = Window::sliding(call, spatial_dims(x, "X"));
  const int64_t groups = window.groups;
  const int64_t filters = weights.dim(0);
  require(
      groups > 0 && filters % groups == 0 && checked_product(weights.dim(1), groups) == x.dim(1),
      "the weights do not fit {} channels in {} groups", x.dim(1), groups);

  const Tensor columns = deformed_columns<T>(call, window);
  const int64_t depth = product(weights.dims(), 1, weights.rank());
  Tensor y = run_operator(call, "MatMul",
                          {weights.reshaped({groups, filters / groups, depth}),
                           columns.reshaped({x.dim(0), groups, depth, columns.dim(2)})});
  y = y.reshaped({x.dim(0), filters, columns.dim(2)});
  if (call.has_input(3)) y = run_operator(call, "Add", {y, call.input(3).reshaped({filters, 1})});
  call.set_output(0, y.reshaped(image_dims(x.dim(0), filters, window.positions)));
}

template <class T>
void add_for_type(KernelTable& table) {
  const TypeSet types{kDTypeOf<T>};
  table.add({.op = "GridSample", .since = 16, .types = types}, grid_sample<T>);
  table.add({.op = "RoiAlign", .since = 10, .types = types}, roi_align<T>);
  table.add({.op = "Col2Im", .since = 18, .types = types}, col2im<T>);
  table.add({.op = "DeformConv", .since = 19, .types = types}, deform_conv<T>);
}

}  // namespace

void add_sampling_kernels(KernelTable& table) {
  add_for_type<float>(table);
  add_for_type<double>(table);
}

}  // namespace onnx_opt::kernels
