// Max, average and Lp pooling, their global forms, and MaxUnpool.

#include <cmath>
#include <limits>

#include "exec/kernels/convolution/window.hpp"

namespace onnx_opt::kernels {
namespace {

/// The checked operands of a pooling operator, with its result allocated.
template <class T>
struct Pool {
  Window window;
  Ints dims;
  int64_t planes;
  const T* x;
  T* y;

  explicit Pool(KernelCall& call)
      : window(Window::sliding(call, spatial_dims(call.input(0), "X"))),
        dims(image_dims(call.input(0).dim(0), call.input(0).dim(1), window.positions)),
        planes(product(dims, 0, 2)),
        x(elements<T>(call.input(0))),
        y(make_output<T>(call, 0, dims)) {}

  bool empty() const { return element_count(dims) == 0; }
  void reduce(const KernelCall& call, TapReduction reduction, const T* values) const {
    reduce_channels<T>(call, window, {reduction, 1, planes, values, y});
  }
};

int64_t column_major_index(int64_t index, const Ints& dims) {
  int64_t result = 0;
  for (size_t axis = dims.size(); axis-- > 0;) {
    result = result * dims[axis] + index % dims[axis];
    index /= dims[axis];
  }
  return result;
}

template <class T>
void max_pool_with_indices(KernelCall& call, const Pool<T>& pool) {
  const int64_t pixels = pool.window.pixel_count();
  const int64_t positions = pool.window.position_count();
  const bool column_major = call.node().int_attr("storage_order", 0) != 0;
  auto* const indices = make_output<int64_t>(call, 1, pool.dims);
  if (pool.empty()) return;
  const std::vector<TapRun> runs = pool.window.runs(0, positions);
  for_each_index(call, pool.planes, pixels, [&](int64_t plane) {
    const T* const x = pool.x + plane * pixels;
    T* const y = pool.y + plane * positions;
    int64_t* const best = indices + plane * positions;
    std::fill_n(y, positions, -std::numeric_limits<T>::infinity());
    std::fill_n(best, positions, -1);
    for (const TapRun& run : runs) {
      for (int64_t i = 0; i < run.length; ++i) {
        const int64_t pixel = run.pixel + i * pool.window.pixel_step();
        const int64_t position = run.position + i;
        if (best[position] >= 0 && !(x[pixel] > y[position])) continue;
        y[position] = x[pixel];
        best[position] =
            plane * pixels + (column_major ? column_major_index(pixel, pool.window.image) : pixel);
      }
    }
  });
}

template <class T>
void max_pool(KernelCall& call) {
  const Pool<T> pool(call);
  if (call.wants_output(1)) return max_pool_with_indices(call, pool);
  pool.reduce(call, TapReduction::Max, pool.x);
}

/// How many taps each position averages. Padding may count, but never what overhangs it.
template <class T>
std::vector<T> tap_counts(Window window) {
  for (size_t axis = 0; window.counts_padding && axis < window.image.size(); ++axis) {
    window.image[axis] += window.pads_begin[axis] + window.pads_end[axis];
    window.pads_begin[axis] = 0;
  }
  std::vector<T> counts(window.position_count());
  for (const TapRun& run : window.runs(0, window.position_count())) {
    for (int64_t i = 0; i < run.length; ++i) ++counts[run.position + i];
  }
  return counts;
}

template <class T>
void average_pool(KernelCall& call) {
  const Pool<T> pool(call);
  if (pool.empty()) return;
  pool.reduce(call, TapReduction::Sum, pool.x);
  const auto counts = tap_counts<T>(pool.window);
  // ONNX's reference counts the overhang from release 1.24 on, and did not before. Without
  // dilation, PyTorch's definition settles it.
  if (pool.window.counts_padding && std::ranges::max(pool.window.dilations) > 1 &&
      std::ranges::min(counts) < pool.window.tap_count()) {
    fail<Unsupported>(
        "ONNX does not settle how many taps count in a dilated window that overhangs");
  }
  for_each_index(call, pool.planes, counts.size(), [&](int64_t plane) {
    T* const y = pool.y + plane * counts.size();
    loops<T>().combine(Arithmetic::Div, y, 1, counts.data(), 1, y, counts.size());
  });
}

/// `p` is a float in opset 1, and an integer from then on.
double norm_order(const Node& node) {
  const auto* real = node.attribute<float>("p");
  const double order = real ? *real : static_cast<double>(node.int_attr("p", 2));
  require(order > 0, "p must be positive");
  return order;
}

template <class T>
void lp_pool(KernelCall& call) {
  const Pool<T> pool(call);
  const double order = norm_order(call.node());
  Tensor powers = call.allocate(kDTypeOf<T>, call.input(0).dims());
  std::transform(pool.x, pool.x + powers.size(), writable<T>(powers),
                 [=](T x) { return std::pow(std::abs(x), order); });
  pool.reduce(call, TapReduction::Sum, elements<T>(powers));
  std::transform(pool.y, pool.y + element_count(pool.dims), pool.y,
                 [=](T sum) { return std::pow(sum, 1 / order); });
}

template <class T>
void global_pool(KernelCall& call) {
  const Tensor& input = call.input(0);
  const Ints image = spatial_dims(input, "X");
  const int64_t pixels = element_count(image);
  const T* const x = elements<T>(input);
  T* const y =
      make_output<T>(call, 0, image_dims(input.dim(0), input.dim(1), Ints(image.size(), 1)));
  const bool averages = call.node().op == "GlobalAveragePool";
  const bool takes_max = call.node().op == "GlobalMaxPool";
  const double order = norm_order(call.node());
  for_each_index(call, product(input.dims(), 0, 2), pixels, [&](int64_t plane) {
    const std::span<const T> values(x + plane * pixels, pixels);
    if (averages) {
      y[plane] = loops<T>().sum(values.data(), pixels) / pixels;
    } else if (takes_max) {
      y[plane] = values.empty() ? -std::numeric_limits<T>::infinity() : std::ranges::max(values);
    } else {
      double sum = 0;
      for (const T value : values) sum += std::pow(std::abs(value), order);
      y[plane] = std::pow(sum, 1 / order);
    }
  });
}

template <class T>
void max_unpool(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& indices = call.input(1, DType::Int64);
  require_dims(indices, x.dims(), "I");
  const Window window = Window::transposed(call, spatial_dims(x, "X"));
  const Ints usual = image_dims(x.dim(0), x.dim(1), window.image);
  const Ints dims = call.has_input(2) ? ints_input(call, 2) : usual;
  require(dims.size() == usual.size() && std::ranges::equal(dims, usual, std::greater_equal<>()),
          "output_shape is smaller than {}", list_text(usual));
  Tensor result = call.zeros(kDTypeOf<T>, dims);
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t index = indices.values<int64_t>()[i];
    require(index >= 0 && index < result.size(),
            "index {} is outside the {} elements of the result", index, result.size());
    writable<T>(result)[index] = x.values<T>()[i];
  }
  call.set_output(0, std::move(result));
}

}  // namespace

void add_pooling_kernels(KernelTable& table) {
  table.add({.op = "MaxPool", .types = kFloats, .fixed_type_outputs = {1}},
            by_type(max_pool<float>, max_pool<double>));
  table.add({.op = "AveragePool", .types = kFloats},
            by_type(average_pool<float>, average_pool<double>));
  table.add({.op = "LpPool", .types = kFloats}, by_type(lp_pool<float>, lp_pool<double>));
  table.add({.op = "MaxUnpool", .types = kFloats}, by_type(max_unpool<float>, max_unpool<double>));
  for (const char* op : {"GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"}) {
    table.add({.op = op, .types = kFloats}, by_type(global_pool<float>, global_pool<double>));
  }
}

}  // namespace onnx_opt::kernels
