#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("fused-matmul", "[matmul]") {
  const char* inputs = "float[n,4,4] x, float[n,4,4] z";
  const std::string product = "t = Transpose<perm=[0,2,1]>(z)  m = MatMul(x, t)  ";
  check_examples("fused-matmul", {
    {"a Transpose and a Div", inputs, product + "y = Div(m, three)", "FusedMatMul"},
    {"a scale behind a Transpose", inputs,
     "s = Mul(half, x)  t = Transpose<perm=[0,2,1]>(s)  y = MatMul(t, z)", "FusedMatMul"},
    {"a scale behind a Reshape", inputs, "m = MatMul(x, z)  r = Reshape(m, m1)  y = Div(r, two)",
     "FusedMatMul Reshape"},
    {"a Transpose of other axes", "float[4,4,4] x", "t = Transpose(x)  y = MatMul(x, t)",
     "Transpose MatMul"},
    {"a number divided by the product", inputs, "m = MatMul(x, z)  y = Div(two, m)", "MatMul Div"},
    {"a vector", "float[4] x, float[4,4] z", "m = MatMul(x, z)  y = Mul(m, two)", "MatMul Mul"},
    {"a second reader", inputs, "m = MatMul(x, z)  s = Mul(m, two)  y = Add(s, m)", kUnchanged,
     "shared"},
    {"an inner size that may be 0", "float[4,n] x, float[n,4] z",
     "m = MatMul(x, z)  y = Mul(m, two)", kUnchanged, "may-be-empty"},
    {"a rounded result", inputs, "m = MatMul(x, z)  s = Div(m, three)  y = Floor(s)", kUnchanged,
     "feeds-rounding"},
    {"scales that underflow together", inputs,
     "<float tiny = {1e-30}>  a = Mul(x, tiny)  b = Mul(z, tiny)  y = MatMul(a, b)", kUnchanged,
     "scale-out-of-range"},
    {"quantized operands", "int8[4,4] a, int8[4,4] b",
     "x = DequantizeLinear(a, half)  z = DequantizeLinear(b, half)  t = Transpose(z)  "
     "y = MatMul(x, t)", kUnchanged, "quantized"},
    {"a scale after the product", "float[n,2] x",
     "<int8[2,2] k = {1,2,3,4}> w = DequantizeLinear(k, half)  p = MatMul(x, w)  "
     "y = Mul(p, three)", kUnchanged, "quantized"},
    {"a Transpose before it", "float[n,2] x",
     "<int8[2,2] k = {1,2,3,4}> w = DequantizeLinear(k, half)  t = Transpose(w)  "
     "y = MatMul(x, t)", kUnchanged, "quantized"},
    {.what = "float64", .inputs = "double[n,4,4] x, double[n,4,4] z",
     .body = product + "y = Neg(m)", .ops = kUnchanged, .declined = "element-type",
     .outputs = "double[] y"},
    {.what = "portable", .inputs = inputs, .body = product + "y = Div(m, three)",
     .ops = "Transpose MatMul Div", .target = Target::Onnx},
  });
}

TEST_CASE("transpose-last", "[matmul]") {
  const std::string body = "t = Transpose<perm=[1,0,2]>(x)  y = MatMul(t, w_w)";
  check_examples("transpose-last", {
    {.what = "float16", .inputs = "float16[s,n,4] x, float16[4,4] w_w", .body = body,
     .ops = "MatMul Transpose", .outputs = "float16[] y"},
    {"float32", "float[s,n,4] x, float[4,4] w_w", body, "Transpose MatMul"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
