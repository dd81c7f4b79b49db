// Operators that turn real numbers into narrow codes and back.

#include "exec/kernels/quantization/quantization.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "exec/kernels/support.hpp"
#include "ops/quantization.hpp"

namespace onnx_opt::kernels {
namespace {

/// `function(x, scale, zero_point)` for each element.
template <class Function>
Tensor map_with_parameters(const KernelCall& call, const Tensor& x, const Tensor& scale,
                           const Tensor& zero_point, const Function& function) {
  Tensor y = call.allocate(DType::Float, x.dims());
  const std::array strides{broadcast_strides(scale.dims(), x.dims()),
                           broadcast_strides(zero_point.dims(), x.dims())};
  const float* inputs = x.values<float>().data();
  const float* scales = scale.values<float>().data();
  const float* zeros = zero_point.values<float>().data();
  float* outputs = y.mutable_values<float>().data();
  for_each_run(call, x.dims(), strides, 2, [&](const Run& run) {
    const float* __restrict input = inputs + run.start;
    const float* __restrict step = scales + run.offset[0];
    const float* __restrict zero = zeros + run.offset[1];
    float* __restrict output = outputs + run.start;
    if (run.step[0] == 0 && run.step[1] == 0) {
      for (int64_t i = 0; i < run.length; ++i) output[i] = function(input[i], *step, *zero);
      return;
    }
    for (int64_t i = 0; i < run.length; ++i) {
      output[i] = function(input[i], step[i * run.step[0]], zero[i * run.step[1]]);
    }
  });
  return y;
}

/// To the nearest even, for a number far below 2^22 or one that will be clamped. Unlike
/// std::nearbyint, this needs no call on baseline x86-64.
float rounded(float x) {
  constexpr float kShift = 0x1.8p23F;
  return (x + kShift) - kShift;
}

/// A scale or zero point as float32, in a shape that broadcasts to `x`.
Tensor along_axis(const KernelCall& call, size_t index, const Tensor& x) {
  if (!call.has_input(index)) return Tensor::scalar(DType::Float, 0);
  const Tensor values = converted(call, call.input(index), DType::Float);
  if (values.size() == 1) return values.reshaped({});

  const ops::Quantization read = ops::read_quantization(call.node());
  const int64_t axis = checked_axis(read.axis, x.rank());
  const int64_t length = x.dim(axis);
  const int64_t block = read.block_size;
  if (block <= 0) {
    require_dims(values, {length}, "a scale or zero point");
    return values.reshaped(with_size(Ints(x.rank(), 1), axis, length));
  }
  const int64_t blocks = length / block + (length % block != 0 ? 1 : 0);
  require_dims(values, with_size(x.dims(), axis, blocks), "a scale or zero point");
  if (x.size() == 0) return values.reshaped(x.dims());
  Ints positions = ops::first_axes(length);
  for (int64_t& position : positions) position /= block;
  return take(call, values, axis, positions);
}

void quantize_linear(KernelCall& call) {
  const Tensor x = converted(call, call.input(0), DType::Float);
  call.input(1);
  const DType type = call.has_input(2) ? call.input(2).dtype()
                                       : type_attribute(call, "output_dtype", DType::UInt8);
  call.set_output(0, quantized(call, x, along_axis(call, 1, x), along_axis(call, 2, x), type,
                               {.saturate = flag(call, "saturate", true)}));
}

void dequantize_linear(KernelCall& call) {
  const Tensor x = converted(call, call.input(0), DType::Float).aligned();
  const Tensor y = dequantized(call, x, along_axis(call, 1, x), along_axis(call, 2, x));
  call.set_output(0,
                  converted(call, y, type_attribute(call, "output_dtype", call.input(1).dtype())));
}

/// The 256 levels that span some values and zero.
struct ByteGrid {
  explicit ByteGrid(std::span<const float> values) {
    float low = 0;
    float high = 0;
    for (const float value : values) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
    step = high == low ? 1 : (high - low) / 255;
    zero = std::clamp(rounded(-low / step), 0.0F, 255.0F);
  }

  float step;
  float zero;
};

void dynamic_quantize_linear(KernelCall& call) {
  const Tensor& x = call.input(0);
  const ByteGrid grid(x.values<float>());
  const Tensor scale = Tensor::scalar(DType::Float, grid.step);
  const Tensor zero_point = Tensor::scalar(DType::Float, grid.zero);
  call.set_output(0, quantized(call, x, scale, zero_point, DType::UInt8));
  call.set_output(1, scale);
  call.set_output(2, converted(call, zero_point, DType::UInt8));
}

}  // namespace

Tensor quantized(const KernelCall& call, const Tensor& x, const Tensor& scale,
                 const Tensor& zero_point, DType type, Rounding rounding) {
  if (is_float(type)) {
    const auto to_grid = [](float value, float step, float zero) { return value / step + zero; };
    return converted(call, map_with_parameters(call, x, scale, zero_point, to_grid), type,
                     rounding);
  }
  if (!is_integer(type) || bit_width(type) > 16) {
    fail<Unsupported>("quantizing to {} is not supported", dtype_name(type));
  }
  const auto codes = static_cast<float>(1 << bit_width(type));
  const float low = is_signed(type) ? -codes / 2 : 0;
  const float high = low + codes - 1;
  const auto to_code = [=](float value, float step, float zero) {
    return std::min(high, std::max(low, rounded(value / step) + zero));
  };
  return converted(call, map_with_parameters(call, x, scale, zero_point, to_code), type);
}

Tensor dequantized(const KernelCall& call, const Tensor& x, const Tensor& scale,
                   const Tensor& zero_point) {
  return map_with_parameters(call, x, scale, zero_point, [](float code, float step, float zero) {
    return (code - zero) * step;
  });
}

void round_to_bytes(std::span<float> values) {
  const ByteGrid grid(values);
  for (float& value : values) {
    value = std::clamp(rounded(value / grid.step), -grid.zero, 255 - grid.zero) * grid.step;
  }
}

Tensor parameter(const KernelCall& call, size_t index, int64_t trailing) {
  if (!call.has_input(index)) return Tensor::scalar(DType::Float, 0);
  Tensor values = converted(call, call.input(index), DType::Float);
  if (values.size() == 1) return values.reshaped({});
  if (values.rank() > 1) return values;
  return values.reshaped(with_axis(Ints(std::max<int64_t>(trailing, 0), 1), 0, values.size()));
}

Tensor real_values(const KernelCall& call, size_t codes, size_t scale, size_t zero_point) {
  call.input(scale);
  return dequantized(call, converted(call, call.input(codes), DType::Float), parameter(call, scale),
                     parameter(call, zero_point));
}

void add_quantization_kernels(KernelTable& table) {
  table.add({.op = "com.microsoft.QuantizeLinear"}, quantize_linear);
  table.add({.op = "com.microsoft.DequantizeLinear", .raw_inputs = {0}}, dequantize_linear);
  table.add({.op = "QuantizeLinear", .since = 10}, quantize_linear);
  table.add({.op = "DequantizeLinear", .since = 10, .raw_inputs = {0}}, dequantize_linear);
  table.add({.op = "DynamicQuantizeLinear",
             .since = 11,
             .types = kFloat32,
             .fixed_type_outputs = {0, 1, 2}},
            dynamic_quantize_linear);
}

}  // namespace onnx_opt::kernels
