#include "exec/kernels/convolution/window.hpp"

#include <limits>

#include "ops/traits.hpp"
#include "ops/window.hpp"

namespace onnx_opt::kernels {
namespace {

using Padding = ops::Window::AutoPad;

Window with_attributes(const ops::Window& read) {
  const auto middle = read.pads.begin() + std::ssize(read.kernel);
  return {.kernel = constants_of(read.kernel).value(),
          .strides = read.strides,
          .dilations = read.dilations,
          .pads_begin = {read.pads.begin(), middle},
          .pads_end = {middle, read.pads.end()},
          .groups = read.groups,
          .counts_padding = read.counts_padding};
}

int64_t span_of(const Window& window, size_t axis) {
  return (window.kernel[axis] - 1) * window.dilations[axis] + 1;
}

void share_padding(Window& window, size_t axis, int64_t total, Padding padding) {
  window.pads_begin[axis] = padding == Padding::SameUpper ? total / 2 : total - total / 2;
  window.pads_end[axis] = total - window.pads_begin[axis];
}

/// The start of the image row that one row of taps covers from one row of positions, or -1 if that
/// is padding. Rows are numbered over all axes but the last.
int64_t covered_row(const Window& window, int64_t position_row, int64_t tap_row) {
  int64_t start = 0;
  int64_t stride = window.image.back();
  for (size_t axis = window.image.size() - 1; axis-- > 0;) {
    const int64_t pixel = position_row % window.positions[axis] * window.strides[axis] +
                          tap_row % window.kernel[axis] * window.dilations[axis] -
                          window.pads_begin[axis];
    if (pixel < 0 || pixel >= window.image[axis]) return -1;
    start += pixel * stride;
    stride *= window.image[axis];
    position_row /= window.positions[axis];
    tap_row /= window.kernel[axis];
  }
  return start;
}

}  // namespace

Window Window::sliding(const KernelCall& call, Ints image) {
  const ops::Window read = ops::read_window(operands_of(call));
  Window window = with_attributes(read);
  const bool rounds_up = read.ceil_mode;
  for (size_t axis = 0; axis < image.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t span = span_of(window, axis);
    if (read.pads_to_same()) {
      const int64_t reach = (divide_up(image[axis], stride) - 1) * stride + span;
      share_padding(window, axis, std::max<int64_t>(0, reach - image[axis]), read.auto_pad);
    }
    const int64_t room = image[axis] + window.pads_begin[axis] + window.pads_end[axis] - span;
    // ONNX's formula, whose division rounds towards zero, gives a pool that overhangs the image by
    // less than its stride one position. Classifiers rely on it for images below their usual size.
    require(room >= 0 || (room > -stride && has_trait(call.node(), Trait::Pools)),
            "the kernel spans {} along axis {}, more than the padded input's {}", span, axis + 2,
            span + room);
    int64_t count = (rounds_up ? divide_up(room, stride) : room / stride) + 1;
    const bool starts_in_padding = (count - 1) * stride >= image[axis] + window.pads_begin[axis];
    if (rounds_up && starts_in_padding) --count;
    window.positions.push_back(count);
  }
  window.image = std::move(image);
  return window;
}

Window Window::transposed(const KernelCall& call, Ints positions) {
  const ops::Window read = ops::read_window(operands_of(call));
  Window window = with_attributes(read);
  const Ints& asked = read.output_shape;
  for (size_t axis = 0; axis < positions.size(); ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t full =
        (positions[axis] - 1) * stride + span_of(window, axis) + read.output_padding[axis];
    int64_t size = full - window.pads_begin[axis] - window.pads_end[axis];
    if (!asked.empty() || read.pads_to_same()) {
      size = asked.empty() ? std::min(full, positions[axis] * stride) : asked[axis];
      share_padding(window, axis, size > 0 ? std::max<int64_t>(0, full - size) : 0, read.auto_pad);
    }
    require(size > 0, "axis {} of the result would have size {}", axis + 2, size);
    window.image.push_back(size);
  }
  window.positions = std::move(positions);
  return window;
}

std::vector<TapRun> Window::runs(int64_t first, int64_t count) const {
  const int64_t width = positions.back();
  const int64_t step = pixel_step();
  const int64_t tap_rows = tap_count() / kernel.back();
  std::vector<TapRun> result;
  for (int64_t row = first / width; row * width < first + count; ++row) {
    const int64_t row_begin = std::max<int64_t>(0, first - row * width);
    const int64_t row_end = std::min(width, first + count - row * width);
    for (int64_t tap_row = 0; tap_row < tap_rows; ++tap_row) {
      const int64_t start = covered_row(*this, row, tap_row);
      for (int64_t tap = 0; start >= 0 && tap < kernel.back(); ++tap) {
        const int64_t shift = tap * dilations.back() - pads_begin.back();
        const int64_t begin = std::max(row_begin, divide_up(-shift, step));
        const int64_t end = std::min(row_end, divide_up(image.back() - shift, step));
        if (begin >= end) continue;
        result.push_back({.tap = tap_row * kernel.back() + tap,
                          .position = row * width + begin - first,
                          .pixel = start + begin * step + shift,
                          .length = end - begin});
      }
    }
  }
  return result;
}

Ints spatial_dims(const Tensor& tensor, std::string_view what) {
  require(tensor.rank() >= 3, "{} has rank {}, but needs 3 or more", what, tensor.rank());
  return {tensor.dims().begin() + 2, tensor.dims().end()};
}

Ints image_dims(int64_t batch, int64_t channels, const Ints& spatial) {
  Ints dims(spatial.size() + 2, batch);
  dims[1] = channels;
  std::ranges::copy(spatial, dims.begin() + 2);
  return dims;
}

// A panel of channels is turned channels-last, so that any stride, dilation or rank fills vectors.
template <class T>
void reduce_channels(const KernelCall& call, const Window& window, const ChannelReduction<T>& job) {
  constexpr int64_t kBlock = 256;
  const Loops<T>& math = loops<T>();
  const int64_t panel = math.panel;
  const int64_t pixels = window.pixel_count();
  const int64_t positions = window.position_count();
  const int64_t taps = job.weights ? window.tap_count() : 0;
  if (job.batch == 0 || job.channels == 0) return;
  std::vector<std::vector<TapRun>> blocks;
  for (int64_t first = 0; first < positions; first += kBlock) {
    blocks.push_back(window.runs(first, std::min(kBlock, positions - first)));
  }
  const int64_t panels = divide_up(job.channels, panel);
  for_each_index(call, job.batch * panels, (pixels + positions) * panel, [&](int64_t task) {
    const int64_t channel = task % panels * panel;
    const int64_t count = std::min(panel, job.channels - channel);
    const int64_t plane = task / panels * job.channels + channel;
    const Scratch<T> image(pixels * panel);
    const Scratch<T> weights(taps * panel);
    const Scratch<T> start(panel);
    const Scratch<T> totals(kBlock * panel);
    if (count < panel) std::fill_n(image.data(), pixels * panel, T{0});
    math.transpose(job.x + plane * pixels, pixels, image.data(), panel, count, pixels);
    if (job.weights) math.pack(job.weights + channel * taps, 1, taps, taps, count, weights.data());
    const bool is_max = job.reduction == TapReduction::Max;
    std::fill_n(start.data(), panel, is_max ? -std::numeric_limits<T>::infinity() : 0);
    if (job.bias) std::copy_n(job.bias + channel, count, start.data());
    for (size_t block = 0; block < blocks.size(); ++block) {
      const int64_t length = std::min<int64_t>(kBlock, positions - block * kBlock);
      for (int64_t i = 0; i < length; ++i)
        std::copy_n(start.data(), panel, totals.data() + i * panel);
      math.reduce_taps(job.reduction, blocks[block].data(), blocks[block].size(), image.data(),
                       window.pixel_step(), job.weights ? weights.data() : nullptr, totals.data());
      math.transpose(totals.data(), panel, job.y + plane * positions + block * kBlock, positions,
                     length, count);
    }
  });
}

template void reduce_channels(const KernelCall&, const Window&, const ChannelReduction<float>&);
template void reduce_channels(const KernelCall&, const Window&, const ChannelReduction<double>&);

}  // namespace onnx_opt::kernels
