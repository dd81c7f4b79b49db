// Products of quantized tensors. They run as MatMul and Conv on floats that are wide enough to be
// exact.

#include <algorithm>

#include "exec/kernels/quantization/quantization.hpp"
#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// A scale or zero point, with `trailing` axes of size 1 after the one that it varies along.
Tensor parameter(const KernelCall& call, size_t index, DType type, int64_t trailing) {
  if (!call.has_input(index)) return Tensor::scalar(type, 0);
  Tensor values = converted(call, call.input(index), type);
  if (values.size() == 1) return values.reshaped({});
  if (values.rank() > 1) return values;
  return values.reshaped(with_axis(Ints(std::max<int64_t>(trailing, 0), 1), 0, values.size()));
}

/// The codes in input `index` minus their zero point.
Tensor centered(const KernelCall& call, size_t index, size_t zero_point, int64_t trailing,
                DType type = DType::Double) {
  Tensor codes = converted(call, call.input(index), type);
  if (!call.has_input(zero_point)) return codes;
  return run_operator(call, "Sub", {codes, parameter(call, zero_point, type, trailing)});
}

/// The product of input 0 and input `second`, as float64. Nearly all the work is done in float32,
/// which is many times faster, and exact for sums of 256 products of 8-bit codes.
Tensor multiplied(const KernelCall& call, size_t second, size_t second_zero_point) {
  constexpr int64_t kExactDepth = 256;
  const Tensor a = centered(call, 0, 2, 1, DType::Float);
  const Tensor b = centered(call, second, second_zero_point, 0, DType::Float);
  const int64_t b_axis = std::max<int64_t>(b.rank() - 2, 0);
  require(a.rank() > 0 && b.rank() > 0 && a.dim(-1) == b.dim(b_axis),
          "cannot multiply matrices of {} and {}", list_text(a.dims()), list_text(b.dims()));
  Tensor total;
  for (int64_t first = 0; first == 0 || first < a.dim(-1); first += kExactDepth) {
    const int64_t depth = std::min(kExactDepth, a.dim(-1) - first);
    const Tensor part = run_operator(
        call, "MatMul",
        {narrowed(call, a, a.rank() - 1, first, depth), narrowed(call, b, b_axis, first, depth)});
    const Tensor wide = converted(call, part, DType::Double);
    total = total ? run_operator(call, "Add", {total, wide}) : wide;
  }
  return total;
}

Tensor convolved(const KernelCall& call, const Tensor& x, const Tensor& weights,
                 const Tensor& bias) {
  return run_operator(call, "Conv", {x, weights, bias}, call.node().attributes);
}

/// Both QLinear operators have their operands' scales at 1 and 4, and the result's at 6.
Tensor requantized(const KernelCall& call, const Tensor& sums, int64_t first_trailing,
                   int64_t second_trailing) {
  const Tensor scale = run_operator(call, "Mul",
                                    {parameter(call, 1, DType::Float, first_trailing),
                                     parameter(call, 4, DType::Float, second_trailing)});
  const Tensor ratio = run_operator(call, "Div", {scale, parameter(call, 6, DType::Float, 1)});
  const Tensor y = run_operator(call, "Mul", {converted(call, sums, DType::Float), ratio});
  return quantized(call, y, Tensor::scalar(DType::Float, 1), parameter(call, 7, DType::Float, 1),
                   call.input(7).dtype());
}

void matmul_integer(KernelCall& call) {
  call.set_output(0, converted(call, multiplied(call, 1, 3), DType::Int32));
}

void qlinear_matmul(KernelCall& call) {
  call.set_output(0, requantized(call, multiplied(call, 3, 5), 1, 0));
}

void conv_integer(KernelCall& call) {
  const int64_t rank = call.input(0).rank();
  const Tensor sums =
      convolved(call, centered(call, 0, 2, rank - 2), centered(call, 1, 3, rank - 1), {});
  call.set_output(0, converted(call, sums, DType::Int32));
}

void qlinear_conv(KernelCall& call) {
  const int64_t rank = call.input(0).rank();
  const Tensor bias = call.has_input(8) ? converted(call, call.input(8), DType::Double) : Tensor();
  const Tensor sums =
      convolved(call, centered(call, 0, 2, rank - 2), centered(call, 3, 5, rank - 1), bias);
  call.set_output(0, requantized(call, sums, rank - 2, rank - 2));
}

}  // namespace

void add_integer_product_kernels(KernelTable& table) {
  table.add({.op = "MatMulInteger", .since = 10}, matmul_integer);
  table.add({.op = "ConvInteger", .since = 10}, conv_integer);
  table.add({.op = "QLinearMatMul", .since = 10}, qlinear_matmul);
  table.add({.op = "QLinearConv", .since = 10}, qlinear_conv);
}

}  // namespace onnx_opt::kernels
