// 3x3 convolution with a quarter of the multiplications. Each 4x4 tile of the result comes from 36
// "points" of a 6x6 tile of the input, and for each point the sum over channels is a matrix
// product. Transformed weights would take four times the weights' memory, so they are never kept:
// they are made afresh for each batch of tiles, which is large enough to make that cheap.

#include "exec/kernels/convolution/convolution.hpp"

namespace onnx_opt::kernels {
namespace {

constexpr int64_t kStripTiles = 16;
constexpr int64_t kBatchTiles = 192;
constexpr int64_t kStripPixels = kStripTiles * kWinogradOutput + 2;

/// Adjacent tiles of one row of tiles.
struct Strip {
  int64_t image;
  /// Of the first result.
  int64_t top;
  int64_t left;
  int64_t tiles;
  /// The number of the first tile within its batch.
  int64_t first_tile = 0;
};

class Winograd {
 public:
  explicit Winograd(const Convolution<float>& conv)
      : conv_(conv),
        math_(loops<float>()),
        panel_(math_.panel),
        height_(conv.window.positions[0]),
        width_(conv.window.positions[1]),
        tile_stride_(spread_stride<float>(round_up(conv.in_channels, panel_))) {}

  void run(const KernelCall& call) {
    const std::vector<Strip> strips = all_strips();
    const int64_t tiles =
        conv_.batch * divide_up(height_, kWinogradOutput) * divide_up(width_, kWinogradOutput);
    const int64_t share = even_share(tiles, kBatchTiles);
    point_stride_ = spread_stride<float>(std::min(tiles, share + kStripTiles) * tile_stride_);
    Tensor points = call.allocate(DType::Float, {kWinogradPoints, point_stride_});
    points_ = writable<float>(points);
    for (size_t next = 0; next < strips.size();) {
      batch_.clear();
      for (tiles_ = 0; next < strips.size() && tiles_ < share; tiles_ += strips[next++].tiles) {
        batch_.push_back(strips[next]);
        batch_.back().first_tile = tiles_;
      }
      run_batch(call);
    }
  }

 private:
  std::vector<Strip> all_strips() const {
    const int64_t across = divide_up(width_, kWinogradOutput);
    const int64_t step = even_share(across, kStripTiles);
    std::vector<Strip> strips;
    for (int64_t image = 0; image < conv_.batch; ++image) {
      for (int64_t top = 0; top < height_; top += kWinogradOutput) {
        for (int64_t tile = 0; tile < across; tile += step) {
          strips.push_back({image, top, tile * kWinogradOutput, std::min(step, across - tile)});
        }
      }
    }
    return strips;
  }

  void run_batch(const KernelCall& call) const {
    const int64_t cost = tiles_ * kWinogradPoints * panel_;
    for_each_index(call, divide_up(conv_.in_channels, panel_), cost, [&](int64_t index) {
      const Scratch<float> pixels(kWinogradInput * kStripPixels * panel_);
      for (const Strip& strip : batch_) transform_input(strip, index * panel_, pixels.data());
    });
    // Two panels at once halve the passes over the points, if that leaves work for every thread.
    const bool plenty = conv_.out_channels >= 2 * panel_ * call.threads().threads();
    const int64_t step = plenty && panel_ < 32 ? 2 * panel_ : panel_;
    for_each_index(call, divide_up(conv_.out_channels, step), cost, [&](int64_t index) {
      compute_channels(index * step, std::min(step, conv_.out_channels - index * step));
    });
  }

  /// Turns one panel of channels of a strip channels-last, with its padding, and into points.
  void transform_input(const Strip& strip, int64_t channel, float* pixels) const {
    const Window& window = conv_.window;
    const int64_t plane = window.image[0] * window.image[1];
    const int64_t channels = std::min(panel_, conv_.in_channels - channel);
    const int64_t length = strip.tiles * kWinogradOutput + 2;
    const int64_t left = strip.left - window.pads_begin[1];
    const int64_t begin = std::clamp<int64_t>(-left, 0, length);
    const int64_t end = std::clamp<int64_t>(window.image[1] - left, begin, length);
    const float* const x = conv_.x + (strip.image * conv_.in_channels + channel) * plane;
    for (int64_t row = 0; row < kWinogradInput; ++row) {
      float* const to = pixels + row * kStripPixels * panel_;
      const int64_t top = strip.top + row - window.pads_begin[0];
      const bool inside = top >= 0 && top < window.image[0] && begin < end;
      std::fill(to, to + (inside && channels == panel_ ? begin : length) * panel_, 0.0F);
      if (!inside) continue;
      std::fill(to + end * panel_, to + length * panel_, 0.0F);
      math_.transpose(x + top * window.image[1] + left + begin, plane, to + begin * panel_, panel_,
                      channels, end - begin);
    }
    math_.winograd_input(pixels, kStripPixels * panel_, strip.tiles,
                         points_ + strip.first_tile * tile_stride_ + channel, point_stride_,
                         tile_stride_);
  }

  /// Finishes the batch's tiles in `count` output channels.
  void compute_channels(int64_t first, int64_t count) const {
    const int64_t depth = conv_.in_channels;
    const int64_t width = round_up(count, panel_);
    const int64_t weight_stride = spread_stride<float>(depth * width);
    const int64_t sum_stride = spread_stride<float>(tiles_ * width);
    const Scratch<float> weights(kWinogradPoints * weight_stride);
    const Scratch<float> sums(kWinogradPoints * sum_stride);
    for (int64_t done = 0; done < count; done += panel_) {
      transform_weights(first + done, weights.data() + done * depth, weight_stride);
    }
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      math_.multiply({.rows = tiles_,
                      .columns = width,
                      .depth = depth,
                      .a = points_ + point * point_stride_,
                      .a_row_stride = tile_stride_,
                      .a_depth_stride = 1,
                      .b = weights.data() + point * weight_stride,
                      .b_depth_stride = panel_,
                      .b_panel_stride = depth * panel_,
                      .c = sums.data() + point * sum_stride,
                      .c_row_stride = width});
    }
    for (int64_t done = 0; done < count; done += panel_) {
      transform_output(first + done, sums.data() + done, sum_stride, width);
    }
  }

  void transform_weights(int64_t filter, float* points, int64_t point_stride) const {
    constexpr int64_t kChannels = 32;
    constexpr int64_t kTaps = 9;
    const int64_t depth = conv_.in_channels;
    const Scratch<float> taps(kChannels * kTaps * panel_);
    for (int64_t channel = 0; channel < depth; channel += kChannels) {
      const int64_t count = std::min(kChannels, depth - channel);
      math_.pack(conv_.weights + (filter * depth + channel) * kTaps, 1, depth * kTaps,
                 count * kTaps, std::min(panel_, conv_.out_channels - filter), taps.data());
      math_.winograd_weights(taps.data(), count, points + channel * panel_, point_stride);
    }
  }

  void transform_output(int64_t filter, const float* sums, int64_t point_stride,
                        int64_t tile_stride) const {
    const int64_t channels = std::min(panel_, conv_.out_channels - filter);
    const int64_t plane = height_ * width_;
    const int64_t row_stride = kStripPixels * panel_;
    const Scratch<float> pixels(kWinogradOutput * row_stride);
    const Scratch<float> bias(panel_);
    std::fill_n(bias.data(), panel_, 0.0F);
    if (conv_.bias) std::copy_n(conv_.bias + filter, channels, bias.data());
    for (const Strip& strip : batch_) {
      math_.winograd_output(sums + strip.first_tile * tile_stride, point_stride, tile_stride,
                            strip.tiles, bias.data(), pixels.data(), row_stride);
      float* const y = conv_.y + (strip.image * conv_.out_channels + filter) * plane + strip.left;
      const int64_t length = std::min(strip.tiles * kWinogradOutput, width_ - strip.left);
      for (int64_t row = 0; row < std::min(kWinogradOutput, height_ - strip.top); ++row) {
        math_.transpose(pixels.data() + row * row_stride, panel_, y + (strip.top + row) * width_,
                        plane, length, channels);
      }
    }
  }

  const Convolution<float>& conv_;
  const Loops<float>& math_;
  int64_t panel_;
  int64_t height_;
  int64_t width_;
  /// The batch's inputs as [point][tile][channel].
  float* points_ = nullptr;
  int64_t point_stride_ = 0;
  int64_t tile_stride_;
  std::vector<Strip> batch_;
  int64_t tiles_ = 0;
};

}  // namespace

bool suits_winograd(const Convolution<float>& convolution) {
  // Below these sizes the transforms cost more than the multiplications that they save.
  constexpr int64_t kFewestChannels = 24;
  constexpr int64_t kFewestPositions = 128;
  const Window& window = convolution.window;
  return window.kernel == Ints{3, 3} && window.strides == Ints{1, 1} &&
         window.dilations == Ints{1, 1} && convolution.groups == 1 &&
         std::min(convolution.in_channels, convolution.out_channels) >= kFewestChannels &&
         std::min(window.positions[0], window.positions[1]) >= kWinogradOutput &&
         convolution.batch * window.position_count() >= kFewestPositions;
}

void convolve_by_winograd(const KernelCall& call, const Convolution<float>& convolution) {
  Winograd(convolution).run(call);
}

}  // namespace onnx_opt::kernels
