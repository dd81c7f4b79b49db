#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

const std::string kErf = "<float k = {1.4142135}> d = Div(x, k)  e = Erf(d)  a = Add(e, one) ";
const std::string kTanh = "t = Tanh(u)  a = Add(t, one)  h = Mul(x, half)  y = Mul(h, a)";

// clang-format off
TEST_CASE("gelu", "[activation]") {
  check_examples("gelu", {
    {"the half last", "float[n,8] x",
     kErf + "m = Mul(x, a)  y = Mul(m, half)", "Gelu"},
    {"the half first", "float[n,8] x",
     kErf + "h = Mul(half, x)  y = Mul(h, a)", "Gelu", "", 20},
    {"the half in between", "float[n,8] x",
     kErf + "h = Div(a, two)  y = Mul(x, h)", "Gelu"},
    {"multiplied out", "float[n,8] x",
     "<float k = {0.70710678}> d = Mul(x, k)  e = Erf(d)  h = Mul(x, half)  m = Mul(h, e)  "
     "y = Add(h, m)", "Gelu"},
    {"after a scale", "float[n,8] z",
     "<float k = {0.70710678}> x = Mul(z, three)  d = Mul(x, k)  e = Erf(d)  a = Add(e, one)  "
     "m = Mul(x, a)  y = Mul(m, half)", "Mul Gelu"},
    {"another factor is carried", "float[n,8] x",
     kErf + "m = Mul(x, a)  y = Mul(m, three)", "Gelu Mul"},
    {"another divisor", "float[n,8] x",
     "d = Div(x, two)  e = Erf(d)  a = Add(e, one)  y = Mul(x, a)", kUnchanged, "other-constants"},
    {"another addend", "float[n,8] x",
     kErf + "b = Add(a, half)  y = Mul(x, b)", kUnchanged, "other-constants"},
    {"a constant that adds axes", "float[8] x",
     "<float[1,1] k = {1.4142135}> d = Div(x, k)  e = Erf(d)  a = Add(e, one)  y = Mul(x, a)",
     kUnchanged, "other-form"},
    {.what = "float64", .inputs = "double[8] x",
     .body = "<double k = {1.41421356237}, double u = {1}> d = Div(x, k)  e = Erf(d)  a = Add(e, u)  "
     "y = Mul(x, a)", .ops = kUnchanged, .declined = "element-type", .outputs = "double[] y"},
    {.what = "portable before opset 20", .inputs = "float[n,8] x",
     .body = kErf +
     "m = Mul(x, a)  y = Mul(m, half)", .ops = kUnchanged, .declined = "opset-too-old",
     .target = Target::Onnx},
  });
}

TEST_CASE("fast-gelu", "[activation]") {
  check_examples("fast-gelu", {
    {"with a cube", "float[n,8] x",
     "<float c = {0.044715}, float k = {0.7978845608}> p = Pow(x, three)  m = Mul(p, c)  "
     "s = Add(x, m)  u = Mul(s, k)  " + kTanh, "FastGelu"},
    {"factored", "float[n,8] x",
     "<float c = {0.044715}, float k = {0.79788456}> cx = Mul(c, x)  m = Mul(cx, x)  "
     "s = Add(one, m)  kx = Mul(k, x)  u = Mul(kx, s)  " + kTanh, "Gelu", "", 20},
    {"without the cube", "float[n,8] x",
     "<float k = {0.7978845608}> u = Mul(x, k)  " + kTanh, kUnchanged, "other-constants"},
  });
}

TEST_CASE("silu", "[activation]") {
  check_examples("silu", {
    {"plain", "float[n,8] x",
     "s = Sigmoid(x)  y = Mul(s, x)", "QuickGelu"},
    {"with a slope", "float[n,8] x",
     "k = Mul(x, three)  s = Sigmoid(k)  y = Mul(x, s)", "QuickGelu"},
    {"a gate for another value", "float[n,8] x, float[n,8] z",
     "s = Sigmoid(x)  y = Mul(s, z)", "Sigmoid Mul"},
    {.what = "portable", .inputs = "float[n,8] x",
     .body = "s = Sigmoid(x)  y = Mul(s, x)", .ops = "Sigmoid Mul", .target = Target::Onnx},
  });
}

TEST_CASE("hard-swish", "[activation]") {
  check_examples("hard-swish", {
    {"from Clip", "float[n,8] x",
     "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six)", "HardSwish"},
    {"another factor is carried", "float[n,8] x",
     "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Mul(m, half)", "HardSwish Mul"},
    {"from HardSigmoid", "float[n,8] x",
     "s = HardSigmoid<alpha=0.16666667>(x)  y = Mul(x, s)", "HardSwish"},
    {"before opset 14", "float[n,8] x",
     "a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six)",
     "HardSigmoid Mul", "", 13},
    {"the gate alone", "float[n,8] x",
     "a = Add(x, one)  c = Clip(a, zero, two)  y = Mul(c, half)", "HardSigmoid"},
    {"another slope", "float[n,8] x",
     "s = HardSigmoid(x)  y = Mul(x, s)", "HardSigmoid Mul"},
  });
}

TEST_CASE("gated-residual", "[activation]") {
  const std::string body = "m = Mul(g, x)  y = Add(x, m)";
  check_examples("gated-residual", {
    {"a gate for each channel", "float[n,3,h,4] x, float[n,3,1,1] g", body, "Add Mul"},
    {"a gate for each element", "float[n,3] x, float[n,3] g", body, kUnchanged, "large-gate"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
