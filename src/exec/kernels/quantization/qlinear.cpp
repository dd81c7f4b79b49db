// ONNX Runtime's operators on 8-bit codes that are a float operator between a dequantization and
// a quantization.

#include <algorithm>
#include <cmath>

#include "exec/kernels/quantization/quantization.hpp"
#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// An input of codes that is followed by its scale and its zero point.
Tensor real_input(const KernelCall& call, size_t index) {
  return real_values(call, index, index + 1, index + 2);
}

/// Quantizes `y` by the scale in input `scale`, and the zero point after it.
void set_codes(KernelCall& call, const Tensor& y, size_t scale, DType type) {
  single_input(call, scale);
  call.set_output(0, quantized(call, y, parameter(call, scale), parameter(call, scale + 1), type));
}

Kernel binary(std::string_view op) {
  return [=](KernelCall& call) {
    set_codes(call, run_operator(call, op, {real_input(call, 0), real_input(call, 3)}), 6,
              call.input(0).dtype());
  };
}

Kernel unary(std::string_view op) {
  return [=](KernelCall& call) {
    const Tensor x = real_input(call, 0);
    // For channels_last: the order of axes that moves the channels forward, and the reverse.
    Ints forward = ops::first_axes(x.rank());
    Ints back = forward;
    if (flag(call, "channels_last") && x.rank() > 2) {
      std::rotate(forward.begin() + 1, forward.end() - 1, forward.end());
      std::rotate(back.begin() + 1, back.begin() + 2, back.end());
    }
    const Tensor y = run_operator(call, op, {permuted(call, x, forward)}, call.node().attributes);
    set_codes(call, permuted(call, y, back), 3, call.input(0).dtype());
  };
}

void softmax(KernelCall& call) {
  const Tensor x = real_input(call, 0);
  const bool flattens = required_int(call, "opset") < 13;
  const Attributes axis{{"axis", call.node().int_attr("axis", flattens ? 1 : -1)}};
  const Tensor y = flattens
                       ? run_operator(call, "Softmax", {run_operator(call, "Flatten", {x}, axis)})
                       : run_operator(call, "Softmax", {x}, axis);
  // ONNX Runtime rounds the number of steps in the result's range down.
  const double steps = std::floor(1 / static_cast<float>(double_input(call, 3)));
  call.set_output(0, quantized(call, y.reshaped(x.dims()), Tensor::scalar(DType::Float, 1 / steps),
                               parameter(call, 4), call.input(0).dtype()));
}

void concat(KernelCall& call) {
  std::vector<Tensor> parts;
  for (size_t index = 2; index < call.input_count(); index += 3) {
    parts.push_back(real_input(call, index));
  }
  set_codes(call, concatenated(call, parts, required_int(call, "axis")), 0, call.input(2).dtype());
}

void where(KernelCall& call) {
  const Tensor y =
      run_operator(call, "Where", {call.input(0), real_input(call, 1), real_input(call, 4)});
  set_codes(call, y, 7, call.input(1).dtype());
}

/// The projections are rounded as floats, where ONNX Runtime sums integers.
void attention(KernelCall& call) {
  const std::vector<Tensor> operands{real_values(call, 0, 3, 6), real_values(call, 1, 4, 7),
                                     call.input(2, DType::Float), call.optional_input(5),
                                     call.optional_input(8)};
  size_t index = 0;
  for (Tensor& result : run_operator(call, "com.microsoft.Attention", operands,
                                     call.node().attributes, call.wants_output(1) ? 2 : 1)) {
    call.set_output(index++, std::move(result));
  }
}

void embed_layer_norm(KernelCall& call) {
  // The five tables and parameters have their scales from input 8, and zero points from 13.
  const auto real = [&](size_t index) {
    return call.has_input(index) ? real_values(call, index, index + 6, index + 11) : Tensor();
  };
  const std::vector<Tensor> operands{
      call.input(0), call.optional_input(1), real(2), real(3), real(4), real(5),
      real(6),       call.optional_input(7)};
  size_t index = 0;
  for (Tensor& result : run_operator(call, "com.microsoft.EmbedLayerNormalization", operands,
                                     call.node().attributes, 2)) {
    call.set_output(index++, std::move(result));
  }
}

}  // namespace

void add_qlinear_kernels(KernelTable& table) {
  table.add({.op = "com.microsoft.QLinearAdd"}, binary("Add"));
  table.add({.op = "com.microsoft.QLinearMul"}, binary("Mul"));
  table.add({.op = "com.microsoft.QLinearLeakyRelu"}, unary("LeakyRelu"));
  table.add({.op = "com.microsoft.QLinearSigmoid"}, unary("Sigmoid"));
  table.add({.op = "com.microsoft.QLinearAveragePool"}, unary("AveragePool"));
  table.add({.op = "com.microsoft.QLinearGlobalAveragePool"}, unary("GlobalAveragePool"));
  table.add({.op = "com.microsoft.QLinearSoftmax"}, softmax);
  table.add({.op = "com.microsoft.QLinearConcat"}, concat);
  table.add({.op = "com.microsoft.QLinearWhere"}, where);
  table.add({.op = "com.microsoft.QAttention"}, attention);
  table.add({.op = "com.microsoft.QEmbedLayerNormalization"}, embed_layer_norm);
}

}  // namespace onnx_opt::kernels
