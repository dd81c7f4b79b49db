// Conv, FusedConv and ConvTranspose, as matrix products over small blocks of patches.

#include "exec/kernels/convolution/convolution.hpp"

#include <type_traits>
#include <utility>

#include "exec/kernels/products/weights.hpp"

namespace onnx_opt::kernels {
namespace {

/// A block of patches has about this many positions and rows, and so fits the second-level cache.
constexpr int64_t kBlockPositions = 128;
constexpr int64_t kBlockDepth = 288;

bool is_pointwise(const Window& window) {
  const auto all = [](const Ints& values, int64_t wanted) {
    return std::ranges::all_of(values, [=](int64_t value) { return value == wanted; });
  };
  return all(window.kernel, 1) && all(window.strides, 1) && window.image == window.positions;
}

template <class T>
void convolve_pointwise(const KernelCall& call, const Convolution<T>& conv) {
  const int64_t pixels = conv.window.pixel_count();
  for (int64_t image = 0; image < conv.batch * conv.groups; ++image) {
    const int64_t channel = image % conv.groups * conv.out_channels;
    const T* const weights = conv.weights + channel * conv.in_channels;
    const T* const x = conv.x + image * conv.in_channels * pixels;
    multiply<T>({.a = Matrix<T>::dense(weights, conv.out_channels, conv.in_channels),
                 .b = Matrix<T>::dense(x, conv.in_channels, pixels),
                 .c = conv.y + image * conv.out_channels * pixels,
                 .c_row_stride = pixels,
                 .row_bias = conv.bias ? conv.bias + channel : nullptr},
                &call.threads());
  }
}

/// Copies what the taps cover in one channel to their rows of `patches`.
template <class T>
void gather_patches(const std::vector<TapRun>& runs, int64_t step, const T* channel, T* patches,
                    int64_t row_stride) {
  for (const TapRun& run : runs) {
    const T* const from = channel + run.pixel;
    T* const to = patches + run.tap * row_stride + run.position;
    if (step == 1) {
      std::copy_n(from, run.length, to);
    } else {
      for (int64_t i = 0; i < run.length; ++i) to[i] = from[i * step];
    }
  }
}

/// The results of one image and group, at some positions and in some output channels.
struct Part {
  int64_t image;
  int64_t position;
  int64_t positions;
  int64_t channel;
  int64_t channels;
};

/// Adds a product of whole numbers to `sums`, in stretches over which float32 is exact.
void add_exactly(BlockProduct<float> product, int32_t* sums) {
  const int64_t depth = product.depth;
  const int64_t stride = std::exchange(product.c_row_stride, product.columns);
  const Scratch<float> block(product.rows * product.columns);
  product.c = block.data();
  product.accumulate = false;
  for (int64_t done = 0; done < depth; done += kExactDepth) {
    BlockProduct<float> stretch = product;
    stretch.depth = std::min(kExactDepth, depth - done);
    stretch.a += done;
    stretch.b += done * product.b_depth_stride;
    loops<float>().multiply(stretch);
    for (int64_t row = 0; row < product.rows; ++row) {
      add_whole_numbers(block.data() + row * product.columns, sums + row * stride, product.columns);
    }
  }
}

template <class T>
void convolve_part(const Convolution<T>& conv, const Part& part) {
  const Window& window = conv.window;
  const int64_t taps = window.tap_count();
  const int64_t pixels = window.pixel_count();
  const int64_t positions = window.position_count();
  const std::vector<TapRun> runs = window.runs(part.position, part.positions);
  const int64_t step = even_share(conv.in_channels, (conv.sums ? kExactDepth : kBlockDepth) / taps);
  const int64_t stride = spread_stride<T>(part.positions);
  // Every channel leaves the same places untouched: those that lie in the padding.
  const Scratch<T> patches(step * taps * stride);
  std::fill_n(patches.data(), step * taps * stride, T{0});
  const int64_t filter = part.image % conv.groups * conv.out_channels + part.channel;
  const T* const x = conv.x + part.image * conv.in_channels * pixels;
  const int64_t result =
      (part.image * conv.out_channels + part.channel) * positions + part.position;
  for (int64_t first = 0; first == 0 || first < conv.in_channels; first += step) {
    const int64_t count = std::min(step, conv.in_channels - first);
    for (int64_t i = 0; i < count; ++i) {
      gather_patches(runs, window.pixel_step(), x + (first + i) * pixels,
                     patches.data() + i * taps * stride, stride);
    }
    const BlockProduct<T> product{
        .rows = part.channels,
        .columns = part.positions,
        .depth = count * taps,
        .a = conv.weights + (filter * conv.in_channels + first) * taps,
        .a_row_stride = conv.in_channels * taps,
        .a_depth_stride = 1,
        .b = patches.data(),
        .b_depth_stride = stride,
        .b_panel_stride = loops<T>().panel,
        .c = conv.sums ? nullptr : conv.y + result,
        .c_row_stride = positions,
        .accumulate = first > 0,
        .row_bias = first == 0 && conv.bias ? conv.bias + filter : nullptr};
    if (!conv.sums) {
      loops<T>().multiply(product);
    } else if constexpr (std::is_same_v<T, float>) {
      add_exactly(product, conv.sums + result);
    }
  }
}

template <class T>
void convolve_patches(const KernelCall& call, const Convolution<T>& conv) {
  const int64_t positions = conv.window.position_count();
  const int64_t length = even_share(positions, kBlockPositions, loops<T>().panel);
  const int64_t blocks = divide_up(positions, length);
  const int64_t images = conv.batch * conv.groups;
  // A small image has too few blocks for the threads, which then share the output channels.
  const int64_t splits = divide_up(call.threads().threads(), images * blocks);
  const int64_t channels = round_up(divide_up(conv.out_channels, splits), kTileRows);
  const int64_t slices = divide_up(conv.out_channels, channels);
  const int64_t cost = length * conv.in_channels * conv.window.tap_count() * (channels / 16 + 1);
  for_each_index(call, images * blocks * slices, cost, [&](int64_t task) {
    const int64_t position = task / slices % blocks * length;
    const int64_t channel = task % slices * channels;
    convolve_part(conv, {.image = task / slices / blocks,
                         .position = position,
                         .positions = std::min(length, positions - position),
                         .channel = channel,
                         .channels = std::min(channels, conv.out_channels - channel)});
  });
}

template <class T>
bool is_depthwise(const Convolution<T>& conv) {
  return conv.in_channels == 1 && conv.out_channels == 1 && conv.groups >= loops<T>().lanes;
}

template <class T>
void convolve(const KernelCall& call, const Convolution<T>& conv) {
  if (is_depthwise(conv)) {
    return reduce_channels<T>(call, conv.window,
                              {TapReduction::WeightedSum, conv.batch, conv.groups, conv.x, conv.y,
                               conv.weights, conv.bias});
  }
  if (is_pointwise(conv.window)) return convolve_pointwise(call, conv);
  if constexpr (std::is_same_v<T, float>) {
    if (suits_winograd(conv)) return convolve_by_winograd(call, conv);
  }
  convolve_patches(call, conv);
}

Activation conv_activation(const Node& node) {
  using enum Activation::Kind;
  const std::string name = node.string_attr("activation", "");
  const auto with_parameters = [&](Activation::Kind kind, size_t count) -> Activation {
    const auto* values = node.attribute<std::vector<float>>("activation_params");
    require(values && values->size() == count, "the activation {} needs {} activation_params", name,
            count);
    return {kind, values->front(), values->back()};
  };
  if (name.empty()) return {};
  if (name == "Relu") return {Relu};
  if (name == "Tanh") return {Tanh};
  if (name == "Sigmoid") return {Sigmoid};
  if (name == "LeakyRelu") return with_parameters(LeakyRelu, 1);
  if (name == "Clip") return with_parameters(Clip, 2);
  if (name == "HardSigmoid") return with_parameters(HardSigmoid, 2);
  fail<Unsupported>("the activation {} is not supported", name);
}

int64_t group_count(const Window& window, const Tensor& weights) {
  require_rank(weights, std::ssize(window.kernel) + 2, "W");
  const int64_t groups = window.groups;
  require(groups >= 1 && weights.dim(0) % groups == 0, "the {} filters of W do not make {} groups",
          weights.dim(0), groups);
  return groups;
}

/// All but the bias and the result.
template <class T>
Convolution<T> checked_operands(const KernelCall& call, const Tensor& x, const Tensor& w) {
  Window window = Window::sliding(call, spatial_dims(x, "X"));
  const int64_t groups = group_count(window, w);
  require(x.dim(1) % groups == 0 && x.dim(1) / groups == w.dim(1),
          "X has {} channels, but W takes {} in each of {} groups", x.dim(1), w.dim(1), groups);
  return {std::move(window), x.dim(0),       groups,        w.dim(1),
          w.dim(0) / groups, elements<T>(x), elements<T>(w)};
}

template <class T>
void conv(KernelCall& call) {
  const Tensor w = widened_input(call, 1, kDTypeOf<T>);
  const Activation activation = conv_activation(call.node());
  Convolution<T> job = checked_operands<T>(call, call.input(0), w);
  job.bias = optional_vector<T>(call, 2, w.dim(0), "B");
  const Ints dims = image_dims(job.batch, w.dim(0), job.window.positions);
  const int64_t count = element_count(dims);
  T* const y = job.y = make_output<T>(call, 0, dims);
  if (count == 0) return;
  convolve(call, job);
  if (const Tensor& z = call.optional_input(3)) {
    require_dims(z, dims, "Z");
    add_rows(y, elements<T>(z), y, count);
  }
  activate(call, activation, y, y, count);
}

/// Adds each tap's row of `patches` to the pixels that it covers in one channel.
template <class T>
void scatter_patches(const std::vector<TapRun>& runs, int64_t step, const T* patches,
                     int64_t row_stride, T* channel) {
  for (const TapRun& run : runs) {
    const T* const from = patches + run.tap * row_stride + run.position;
    T* const to = channel + run.pixel;
    for (int64_t i = 0; i < run.length; ++i) to[i * step] += from[i];
  }
}

template <class T>
void transpose_part(const Convolution<T>& conv, int64_t image, int64_t channel, int64_t channels) {
  const Window& window = conv.window;
  const int64_t taps = window.tap_count();
  const int64_t pixels = window.pixel_count();
  const int64_t positions = window.position_count();
  const int64_t group = image % conv.groups;
  const int64_t depth = conv.in_channels;
  const Scratch<T> weights(channels * taps * depth);
  loops<T>().transpose(conv.weights + (group * depth * conv.out_channels + channel) * taps,
                       conv.out_channels * taps, weights.data(), depth, depth, channels * taps);
  T* const y = conv.y + (image * conv.out_channels + channel) * pixels;
  for (int64_t i = 0; i < channels; ++i) {
    std::fill_n(y + i * pixels, pixels,
                conv.bias ? conv.bias[group * conv.out_channels + channel + i] : 0);
  }
  const auto x = Matrix<T>::dense(conv.x + image * depth * positions, depth, positions);
  const int64_t stride = spread_stride<T>(kBlockPositions);
  const Scratch<T> patches(channels * taps * stride);
  for (int64_t first = 0; first < positions; first += kBlockPositions) {
    const int64_t count = std::min(kBlockPositions, positions - first);
    multiply<T>({Matrix<T>::dense(weights.data(), channels * taps, depth),
                 x.column_range(first, count), patches.data(), stride});
    const std::vector<TapRun> runs = window.runs(first, count);
    for (int64_t i = 0; i < channels; ++i) {
      scatter_patches(runs, window.pixel_step(), patches.data() + i * taps * stride, stride,
                      y + i * pixels);
    }
  }
}

template <class T>
void conv_transpose(KernelCall& call) {
  constexpr int64_t kPatchRows = 512;
  const Tensor& x = call.input(0);
  const Tensor w = widened_input(call, 1, kDTypeOf<T>);
  const Window window = Window::transposed(call, spatial_dims(x, "X"));
  const int64_t groups = group_count(window, w);
  require(x.dim(1) == w.dim(0), "X has {} channels, but W takes {}", x.dim(1), w.dim(0));
  const int64_t all_channels = element_count(Ints{w.dim(1), groups});
  const T* const bias = optional_vector<T>(call, 2, all_channels, "B");
  T* const y = make_output<T>(call, 0, image_dims(x.dim(0), all_channels, window.image));
  if (x.dim(0) == 0 || all_channels == 0) return;
  const Convolution<T> conv{window,   x.dim(0),       groups,         w.dim(0) / groups,
                            w.dim(1), elements<T>(x), elements<T>(w), bias,
                            y};
  // Patches overlap, so the threads share out the channels and never the positions.
  const int64_t images = conv.batch * groups;
  const int64_t fair = divide_up(conv.out_channels, divide_up(call.threads().threads(), images));
  const int64_t step =
      even_share(conv.out_channels, std::min(fair, kPatchRows / window.tap_count()));
  const int64_t slices = divide_up(conv.out_channels, step);
  const int64_t cost = step * window.tap_count() * window.position_count();
  for_each_index(call, images * slices, cost, [&](int64_t task) {
    const int64_t channel = task % slices * step;
    transpose_part(conv, task / slices, channel, std::min(step, conv.out_channels - channel));
  });
}

}  // namespace

void add_whole_numbers(const float* __restrict terms, int32_t* __restrict sums, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] = static_cast<int32_t>(static_cast<uint32_t>(sums[i]) + static_cast<int32_t>(terms[i]));
  }
}

Tensor convolve_codes(const KernelCall& call, const Tensor& x, const Tensor& weights,
                      const Tensor& bias) {
  Convolution<float> job = checked_operands<float>(call, x, weights);
  const Ints dims = image_dims(job.batch, weights.dim(0), job.window.positions);
  Tensor sums = call.zeros(DType::Int32, dims);
  if (sums.size() == 0) return sums;
  if (bias) {
    require_type(bias, DType::Int32);
    require_dims(bias, {weights.dim(0)}, "B");
    copy_region(call, dims, bias, {with_size(Ints(dims.size()), 1, 1)}, sums, {strides_of(dims)});
  }
  if (is_depthwise(job) && job.window.tap_count() <= kExactDepth) {
    Tensor terms = call.allocate(DType::Float, dims);
    job.y = writable<float>(terms);
    convolve(call, job);
    add_whole_numbers(job.y, writable<int32_t>(sums), sums.size());
  } else {
    job.sums = writable<int32_t>(sums);
    convolve_patches(call, job);
  }
  return sums;
}

void add_convolution_kernels(KernelTable& table) {
  table.add({.op = "Conv", .types = kFloats, .raw_inputs = {1}},
            by_type(conv<float>, conv<double>));
  table.add({.op = "com.microsoft.FusedConv", .types = kFloat32, .raw_inputs = {1}}, conv<float>);
  table.add({.op = "ConvTranspose", .types = kFloats, .raw_inputs = {1}},
            by_type(conv_transpose<float>, conv_transpose<double>));
}

}  // namespace onnx_opt::kernels
