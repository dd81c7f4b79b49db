// Normalizations of images, with parameters for each channel; and LRN and LpNormalization.

#include <cmath>

#include "exec/in_place.hpp"
#include "exec/kernels/vectors.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// A tensor as [batch][channels][pixels].
struct Planes {
  int64_t batch;
  int64_t channels;
  int64_t pixels;

  /// The channels are axes 1 up to `end`.
  static Planes of(const Tensor& x, int64_t end = 2) {
    require(x.rank() >= end, "X has rank {}, but needs {} or more", x.rank(), end);
    return {x.dim(0), product(x.dims(), 1, end), product(x.dims(), end, x.rank())};
  }
};

/// Parameters may have another float type than the image.
std::vector<double> parameter(const KernelCall& call, size_t index, int64_t count,
                              std::string_view what) {
  const Tensor& values = call.input(index);
  const bool flat = values.rank() == 1 || call.node().int_attr("spatial", 1) == 0;
  if (!flat || values.size() != count) require_dims(values, {count}, what);
  return values.to_doubles();
}

/// InstanceNormalization is the case of one channel in each group.
template <class T>
void group_norm(KernelCall& call) {
  const Tensor& input = call.input(0);
  const Planes planes = Planes::of(input);
  const bool grouped = call.node().op == "GroupNormalization";
  const int64_t groups = grouped ? call.node().int_attr("num_groups", 0) : planes.channels;
  require(!grouped || (groups > 0 && planes.channels % groups == 0),
          "{} channels do not make {} groups", planes.channels, groups);
  // Before opset 21, GroupNormalization has one scale and bias for each group.
  const bool per_group = grouped && call.opset() < 21;
  const auto scale = parameter(call, 1, per_group ? groups : planes.channels, "scale");
  const auto bias = parameter(call, 2, per_group ? groups : planes.channels, "bias");
  const float epsilon = call.node().float_attr("epsilon", 1e-5F);
  const T* const x = elements<T>(input);
  T* const y = elements_in_place<T>(call);
  if (input.size() == 0) return;
  const int64_t members = planes.channels / groups;
  const int64_t size = members * planes.pixels;
  for_each_index(call, planes.batch * groups, size, [&](int64_t index) {
    const T mean = loops<T>().sum(x + index * size, size) / size;
    const double variance = loops<T>().sum_squares(x + index * size, mean, size) / size;
    for (int64_t member = 0; member < members; ++member) {
      const int64_t slot = per_group ? index % groups : index % groups * members + member;
      const int64_t start = index * size + member * planes.pixels;
      loops<T>().affine(x + start, mean, scale[slot] / std::sqrt(variance + epsilon), bias[slot],
                        y + start, planes.pixels);
    }
  });
}

/// Replaces `mean` and `variance` with the batch's own, and outputs the running averages.
template <class T>
void train_batch_norm(KernelCall& call, const Planes& planes, std::vector<double>& mean,
                      std::vector<double>& variance) {
  const T* const x = elements<T>(call.input(0));
  const double momentum = call.node().float_attr("momentum", 0.9F);
  const auto count = static_cast<double>(planes.batch * planes.pixels);
  std::vector<double> running_mean = mean;
  std::vector<double> running_variance = variance;
  for (int64_t channel = 0; channel < planes.channels; ++channel) {
    const auto plane = [&](int64_t image) {
      return x + (image * planes.channels + channel) * planes.pixels;
    };
    mean[channel] = variance[channel] = 0;
    for (int64_t image = 0; image < planes.batch; ++image) {
      mean[channel] += loops<T>().sum(plane(image), planes.pixels) / count;
    }
    for (int64_t image = 0; image < planes.batch; ++image) {
      variance[channel] +=
          loops<T>().sum_squares(plane(image), mean[channel], planes.pixels) / count;
    }
    running_mean[channel] = std::lerp(mean[channel], running_mean[channel], momentum);
    running_variance[channel] = std::lerp(variance[channel], running_variance[channel], momentum);
  }
  call.set_output(1, Tensor::from_doubles(call.input(3).dtype(), {planes.channels}, running_mean));
  call.set_output(2,
                  Tensor::from_doubles(call.input(4).dtype(), {planes.channels}, running_variance));
}

template <class T>
void batch_norm(KernelCall& call) {
  const Tensor& input = call.input(0);
  // A vector is one channel. With spatial=0, before opset 9, every pixel is a channel.
  const bool spatial = call.node().int_attr("spatial", 1) != 0;
  const Planes planes = Planes::of(input, input.rank() == 1 ? 1
                                          : spatial         ? 2
                                                            : std::max<int64_t>(2, input.rank()));
  const auto scale = parameter(call, 1, planes.channels, "scale");
  const auto bias = parameter(call, 2, planes.channels, "B");
  auto mean = parameter(call, 3, planes.channels, "mean");
  auto variance = parameter(call, 4, planes.channels, "var");
  if (call.node().int_attr("training_mode", 0) != 0) {
    train_batch_norm<T>(call, planes, mean, variance);
  } else if (call.wants_output(1)) {
    fail<Unsupported>("running statistics are returned only with training_mode=1");
  }
  const float epsilon = call.node().float_attr("epsilon", 1e-5F);
  const T* const x = elements<T>(input);
  T* const y = elements_in_place<T>(call);
  if (input.size() == 0) return;
  for_each_index(call, planes.batch * planes.channels, planes.pixels, [&](int64_t plane) {
    const int64_t channel = plane % planes.channels;
    const int64_t start = plane * planes.pixels;
    loops<T>().affine(x + start, mean[channel],
                      scale[channel] / std::sqrt(variance[channel] + epsilon), bias[channel],
                      y + start, planes.pixels);
  });
}

template <class T>
void local_response_norm(KernelCall& call) {
  const Tensor& input = call.input(0);
  const Planes planes = Planes::of(input);
  const int64_t size = call.node().int_attr("size", 0);
  require(size >= 1, "size must be positive");
  const T alpha = call.node().float_attr("alpha", 1e-4F) / static_cast<T>(size);
  const T beta = call.node().float_attr("beta", 0.75F);
  const T bias = call.node().float_attr("bias", 1);
  const T* const x = elements<T>(input);
  T* const y = make_output<T>(call, 0, input.dims());
  if (input.size() == 0) return;
  for_each_index(call, planes.batch * planes.channels, 16 * planes.pixels, [&](int64_t plane) {
    const int64_t channel = plane % planes.channels;
    const int64_t before = std::min(channel, (size - 1) / 2);
    const int64_t after = std::min(planes.channels - 1 - channel, size / 2);
    for (int64_t i = plane * planes.pixels; i < (plane + 1) * planes.pixels; ++i) {
      T sum = 0;
      for (int64_t other = -before; other <= after; ++other) {
        sum += x[i + other * planes.pixels] * x[i + other * planes.pixels];
      }
      y[i] = x[i] / std::pow(bias + alpha * sum, beta);
    }
  });
}

template <class T>
void lp_norm(KernelCall& call) {
  const Tensor& input = call.input(0);
  const int64_t axis = checked_axis(call.node().int_attr("axis", -1), input.rank());
  const int64_t order = call.node().int_attr("p", 2);
  require(order == 1 || order == 2, "p must be 1 or 2");
  const int64_t count = input.dim(axis);
  const int64_t inner = product(input.dims(), axis + 1, input.rank());
  const T* const x = elements<T>(input);
  T* const y = make_output<T>(call, 0, input.dims());
  if (input.size() == 0) return;
  for_each_index(call, input.size() / count, 4 * count, [&](int64_t line) {
    const int64_t begin = line / inner * count * inner + line % inner;
    const int64_t end = begin + count * inner;
    double sum = 0;
    for (int64_t i = begin; i < end; i += inner)
      sum += order == 1 ? std::abs(x[i]) : double{x[i]} * x[i];
    const T norm = order == 1 ? sum : std::sqrt(sum);
    for (int64_t i = begin; i < end; i += inner) y[i] = norm == 0 ? 0 : x[i] / norm;
  });
}

void mean_variance_norm(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor axes = Tensor::list(call.node().ints_attr("axes", {0, 2, 3}));
  const Tensor epsilon = Tensor::scalar(x.dtype(), call.node().float_attr("epsilon", 1e-9F));
  const auto run = [&](std::string_view op, const std::vector<Tensor>& inputs) {
    return run_operator(call, op, inputs);
  };
  const Tensor centered = run("Sub", {x, run("ReduceMean", {x, axes})});
  const Tensor variance = run("ReduceMean", {run("Mul", {centered, centered}), axes});
  call.set_output(0, run("Div", {centered, run("Add", {run("Sqrt", {variance}), epsilon})}));
}

}  // namespace

void add_channel_norm_kernels(KernelTable& table) {
  for (const char* op : {"InstanceNormalization", "GroupNormalization"}) {
    table.add({.op = op, .types = kFloats}, by_type(group_norm<float>, group_norm<double>));
  }
  table.add({.op = "BatchNormalization", .types = kFloats},
            by_type(batch_norm<float>, batch_norm<double>));
  table.add({.op = "MeanVarianceNormalization", .since = 9, .types = kFloats}, mean_variance_norm);
  table.add({.op = "LRN", .types = kFloats},
            by_type(local_response_norm<float>, local_response_norm<double>));
  table.add({.op = "LpNormalization", .types = kFloats}, by_type(lp_norm<float>, lp_norm<double>));
}

}  // namespace onnx_opt::kernels
