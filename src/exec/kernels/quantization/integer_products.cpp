// Products and convolutions of 8-bit codes. The work is done by the float32 loops, on stretches
// that are short enough for them to be exact.

#include <algorithm>

#include "exec/kernels/convolution/convolution.hpp"
#include "exec/kernels/quantization/quantization.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

Tensor times(const KernelCall& call, const Tensor& a, const Tensor& b) {
  return run_operator(call, "Mul", {converted(call, a, DType::Float), b});
}

/// 8-bit codes minus their zero point, as float32.
Tensor centered(const KernelCall& call, const Tensor& codes, const Tensor& zero_point) {
  if (!is_integer(codes.dtype()) || bit_width(codes.dtype()) > 8) {
    fail<Unsupported>("products of {} codes are not supported", dtype_name(codes.dtype()));
  }
  return dequantized(call, converted(call, codes, DType::Float), Tensor::scalar(DType::Float, 1),
                     zero_point);
}

/// The product of two tensors of codes, as int32.
Tensor multiplied(const KernelCall& call, const Tensor& a_codes, const Tensor& a_zero,
                  const Tensor& b_codes, const Tensor& b_zero) {
  const Tensor a = centered(call, a_codes, a_zero);
  const Tensor b = centered(call, b_codes, b_zero);
  const int64_t b_axis = std::max<int64_t>(b.rank() - 2, 0);
  require(a.rank() > 0 && b.rank() > 0 && a.dim(-1) == b.dim(b_axis),
          "cannot multiply matrices of {} and {}", list_text(a.dims()), list_text(b.dims()));
  Tensor total;
  for (int64_t first = 0; first == 0 || first < a.dim(-1); first += kExactDepth) {
    const int64_t depth = std::min(kExactDepth, a.dim(-1) - first);
    const Tensor part = run_operator(
        call, "MatMul",
        {narrowed(call, a, a.rank() - 1, first, depth), narrowed(call, b, b_axis, first, depth)});
    if (!total) total = call.zeros(DType::Int32, part.dims());
    add_whole_numbers(elements<float>(part), writable<int32_t>(total), part.size());
  }
  return total;
}

/// Of input 0 and input `second`, whose zero points vary by row and by column.
Tensor multiplied(const KernelCall& call, size_t zero_point, size_t second,
                  size_t second_zero_point) {
  return multiplied(call, call.input(0), parameter(call, zero_point, 1), call.input(second),
                    parameter(call, second_zero_point));
}

/// Quantizes `sums * scale` by input `y_scale` and the zero point after it.
Tensor requantized(const KernelCall& call, const Tensor& sums, const Tensor& scale,
                   size_t y_scale) {
  const Tensor ratio = run_operator(call, "Div", {scale, parameter(call, y_scale, 1)});
  return quantized(call, times(call, sums, ratio), Tensor::scalar(DType::Float, 1),
                   parameter(call, y_scale + 1, 1), call.input(y_scale + 1).dtype());
}

void set_scaled(KernelCall& call, const Tensor& sums, const Tensor& scale, size_t bias) {
  const Tensor y = times(call, sums, scale);
  call.set_output(0, call.has_input(bias) ? run_operator(call, "Add", {y, call.input(bias)}) : y);
}

void matmul_integer(KernelCall& call) { call.set_output(0, multiplied(call, 2, 1, 3)); }

void qlinear_matmul(KernelCall& call) {
  const Tensor scale = times(call, parameter(call, 1, 1), parameter(call, 4));
  call.set_output(0, requantized(call, multiplied(call, 2, 3, 5), scale, 6));
}

void matmul_integer_to_float(KernelCall& call) {
  set_scaled(call, multiplied(call, 4, 1, 5),
             times(call, parameter(call, 2, 1), parameter(call, 3)), 6);
}

void dynamic_quantize_matmul(KernelCall& call) {
  const auto a = run_operator(call, "DynamicQuantizeLinear", {call.input(0)}, {}, 3);
  const Tensor sums = multiplied(call, a[0], converted(call, a[2], DType::Float), call.input(1),
                                 parameter(call, 3));
  set_scaled(call, sums, times(call, a[1], parameter(call, 2)), 4);
}

void quantized_gemm(KernelCall& call) {
  const auto matrix = [&](size_t index, std::string_view transposes) {
    require_rank(call.input(index), 2, "each factor");
    return permuted(call, call.input(index), flag(call, transposes) ? Ints{1, 0} : Ints{0, 1});
  };
  Tensor sums = multiplied(call, matrix(0, "transA"), parameter(call, 2), matrix(3, "transB"),
                           parameter(call, 5));
  if (call.has_input(6)) {
    sums = run_operator(call, "Add", {sums, expanded(call, call.input(6), sums.dims())});
  }
  const Tensor alpha = Tensor::scalar(DType::Float, call.node().float_attr("alpha", 1));
  const Tensor scale = times(call, times(call, alpha, parameter(call, 1)), parameter(call, 4));
  call.set_output(0,
                  call.has_input(7) ? requantized(call, sums, scale, 7) : times(call, sums, scale));
}

/// Of input 0 and input `weights`, as int32.
Tensor convolved(const KernelCall& call, size_t weights, size_t zero_point, const Tensor& bias) {
  const Tensor& x = call.input(0);
  const auto center = [&] {
    return centered(call, call.input(weights), parameter(call, zero_point, x.rank() - 1));
  };
  const bool is_fixed = !call.has_input(zero_point) || call.is_constant(zero_point);
  return convolve_codes(call, centered(call, x, parameter(call, 2, x.rank() - 2)),
                        is_fixed ? *call.packed(weights, center) : center(), bias);
}

void conv_integer(KernelCall& call) { call.set_output(0, convolved(call, 1, 3, {})); }

void qlinear_conv(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor sums = convolved(call, 3, 5, call.optional_input(8));
  const Tensor scale =
      times(call, parameter(call, 1, x.rank() - 2), parameter(call, 4, x.rank() - 2));
  call.set_output(0, requantized(call, sums, scale, 6));
}

}  // namespace

void add_integer_product_kernels(KernelTable& table) {
  table.add({.op = "MatMulInteger", .since = 10}, matmul_integer);
  table.add({.op = "QLinearMatMul", .since = 10}, qlinear_matmul);
  table.add({.op = "com.microsoft.MatMulIntegerToFloat"}, matmul_integer_to_float);
  table.add({.op = "com.microsoft.DynamicQuantizeMatMul"}, dynamic_quantize_matmul);
  table.add({.op = "com.microsoft.QGemm"}, quantized_gemm);
  table.add({.op = "ConvInteger", .since = 10}, conv_integer);
  table.add({.op = "QLinearConv", .since = 10}, qlinear_conv);
}

}  // namespace onnx_opt::kernels
