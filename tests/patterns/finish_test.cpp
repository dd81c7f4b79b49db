#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kRows = "float[n,3,4] x, float[n,3,4] z, float[4] w_g, float[4] w_b";
const std::string kRms =
    "p = Pow(s, two)  u = ReduceMean(p, m1)  v = Add(u, eps)  r = Sqrt(v)  q = Div(s, r) ";

TEST_CASE("residual-sum", "[finish]") {
  const char* wide = "float[n,s,256] x, float[n,s,256] z, float[256] w_b, float[256] w_g";
  const std::string norm = "y = LayerNormalization(a, w_g)";
  // clang-format off
  check_examples("residual-sum", {
    {"with a bias", wide, "b = Add(w_b, z)  a = Add(x, b)  " + norm, "Sum LayerNormalization"},
    {"the bias of an integer product", "float[n,s,256] x, float[256] w_b, float[256] w_g",
     "<int64[2] k = {256,256}> v = ConstantOfShape<value = uint8[1] {1}>(k)"
     "q, r, p = DynamicQuantizeLinear(x)  i = MatMulInteger(q, v, p)  f = Cast<to=1>(i)"
     "m = Mul(f, r)  b = Add(m, w_b)  a = Add(b, x)  " + norm,
     "DynamicQuantizeLinear MatMulInteger Cast Mul Add Sum LayerNormalization"},
    {"a sum that is read again", wide,
     "a = Add(x, z)  n = LayerNormalization(a, w_g)  y = Mul(n, a)", "Sum LayerNormalization Mul"},
    {"before a spelled-out normalization", wide,
     "a = Add(x, z)  m = ReduceMean(a, m1)  d = Sub(a, m)  p = Pow(d, two)  u = ReduceMean(p, m1)"
     "r = Sqrt(u)  y = Div(d, r)", "Sum ReduceMean Sub Pow ReduceMean Sqrt Div"},
    {"before an RMS normalization", wide,
     "a = Add(x, z)  p = Pow(a, two)  u = ReduceMean(p, m1)  r = Sqrt(u)  y = Div(a, r)", kUnchanged},
    {"narrow", "float[n,s,8] x, float[8] w_g", "a = Add(x, x)  " + norm, kUnchanged},
    {"narrow, where SkipLayerNormalization would lose digits", kRows,
     "b = Add(w_b, z)  a = Add(x, b)  n = LayerNormalization(a, w_g)  y = Mul(n, a)",
     "Sum LayerNormalization Mul"},
    {"four axes", "float[n,s,1,256] x, float[256] w_g", "a = Add(x, x)  " + norm, kUnchanged},
    {.what = "float16", .inputs = "float16[n,s,256] x, float16[256] w_g",
     .body = "a = Add(x, x)  " + norm, .ops = kUnchanged, .outputs = "float16[] y"},
  });
  // clang-format on
}

TEST_CASE("skip-layer-norm", "[finish]") {
  // clang-format off
  check_examples("skip-layer-norm", {
    {"a residual", kRows,
     "s = Add(x, z)  y = LayerNormalization<epsilon=0.1>(s, w_g, w_b)", "SkipLayerNormalization"},
    {"a bias and no shift", kRows,
     "b = Add(w_b, z)  s = Add(x, b)  y = LayerNormalization(s, w_g)", "SkipLayerNormalization"},
    {.what = "the sum is read again", .inputs = kRows,
     .body = "b = Add(x, w_b)  s = Add(b, z)  n = LayerNormalization(s, w_g)  y = Mul(n, s)",
     .ops = "SkipLayerNormalization Mul", .target = *find_target("onnxruntime-cpu")},
    {"the same where a GPU may run it", kRows,
     "s = Add(x, z)  n = LayerNormalization(s, w_g)  y = Mul(n, s)", kUnchanged, "large-mean"},
    {.what = "positions for the whole batch",
     .inputs = "float[n,3,4] x, float[1,3,4] w_p, float[4] w_g",
     .body = "s = Add(w_p, x)  y = LayerNormalization(s, w_g)", .ops = "SkipLayerNormalization",
     .target = *find_target("onnxruntime-cpu")},
    {"a broadcast over positions", "float[n,3,4] x, float[n,1,4] z, float[4] w_g",
     "s = Add(x, z)  y = LayerNormalization(s, w_g)", kUnchanged, "shapes"},
    {"four axes", "float[n,2,3,4] x, float[4] w_g",
     "s = Add(x, x)  y = LayerNormalization(s, w_g)", kUnchanged, "shapes"},
    {"two normalized axes", "float[n,3,4] x, float[3,4] w_g",
     "s = Add(x, x)  y = LayerNormalization<axis=1>(s, w_g)", kUnchanged, "other-axes"},
    {"a scale with more axes", "float[n,3,4] x, float[1,4] w_g",
     "s = Add(x, x)  y = LayerNormalization(s, w_g)", kUnchanged, "parameters"},
    {.what = "portable", .inputs = kRows,
     .body = "s = Add(x, z)  y = LayerNormalization(s, w_g)", .ops = kUnchanged,
     .target = Target::Onnx},
  });
  // clang-format on
}

TEST_CASE("skip-rms-norm", "[finish]") {
  // clang-format off
  check_examples("skip-rms-norm", {
    {"spelled out", kRows,
     "s = Add(x, z)  "
     + kRms
     + "y = Mul(w_g, q)", "SkipSimplifiedLayerNormalization"},
    {"the sum is read again", kRows,
     "b = Add(x, w_b)  s = Add(b, z)  "
     + kRms
     + "y = Add(q, s)", "Add SkipSimplifiedLayerNormalization Add"},
    {.what = "a release that adds the bias right", .inputs = kRows,
     .body = "b = Add(x, w_b)  s = Add(b, z)  " + kRms + "y = Mul(w_g, q)",
     .ops = "SkipSimplifiedLayerNormalization", .target = *find_target("onnxruntime:1.21")},
    {"float16, which can overflow on a GPU", "float16[n,3,4] x, float16[4] w_g",
     "s = Add(x, x)  y = RMSNormalization(s, w_g)", kUnchanged, "float16-skip-rms-norm", 23,
     "float16[] y"},
    {"the standard operator", kRows,
     "s = Add(x, z)  y = RMSNormalization(s, w_g)", "SkipSimplifiedLayerNormalization", "", 23},
    {"no residual", kRows,
     "s = Mul(x, z)  "
     + kRms
     + "y = Mul(w_g, q)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("bias-gelu", "[finish]") {
  // clang-format off
  check_examples("bias-gelu", {
    {"erf", kRows,
     "b = Add(w_b, x)  y = com.microsoft.Gelu(b)", "BiasGelu"},
    {"tanh", kRows,
     "b = Add(x, w_b)  y = Gelu<approximate=\"tanh\">(b)", "FastGelu", "", 20},
    {"along another axis", "float[n,4,4] x, float[4,1] w_b",
     "b = Add(x, w_b)  y = com.microsoft.Gelu(b)", kUnchanged},
    {.what = "portable", .inputs = kRows,
     .body = "b = Add(x, w_b)  y = Gelu(b)", .ops = kUnchanged, .opset = 20,
     .target = Target::Onnx},
  });
  // clang-format on
}

TEST_CASE("gemm", "[finish]") {
  // clang-format off
  check_examples("gemm", {
    {"a bias", "float[n,4] x, float[4,3] w_, float[3] w_b",
     "p = MatMul(x, w_)  y = Add(w_b, p)", "Gemm"},
    {"Transposes and a residual", "float[4,n] x, float[3,4] v, float[n,3] z",
     "a = Transpose(x)  b = Transpose(v)  p = MatMul(a, b)  y = Add(p, z)", "Gemm"},
    {"a scaled product", "float[n,4] x, float[3,4] v",
     "p = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, v)  y = Add(p, one)", "Gemm"},
    {"three axes", "float[n,2,4] x, float[4,3] w_",
     "p = MatMul(x, w_)  y = Add(p, one)", kUnchanged},
    {"the addend widens", "float[1,4] x, float[4,3] w_, float[n,3] z",
     "p = MatMul(x, w_)  y = Add(p, z)", kUnchanged, "broadcasts"},
    {"a sum over perhaps nothing", "float[3,n] x, float[n,3] z",
     "p = MatMul(x, z)  y = Add(p, one)", kUnchanged, "may-be-empty"},
    {"quantized", "float[n,2] x",
     "<int8[2,2] k = {1,2,3,4}> w = DequantizeLinear(k, half)  p = MatMul(x, w)  "
     "y = Add(p, one)", kUnchanged, "quantized"},
  });
  // clang-format on
}

TEST_CASE("fused-matmul leaves quantized weights to the runtime", "[finish]") {
  // clang-format off
  check_examples("fused-matmul", {
    {"a scale after the product", "float[n,2] x",
     "<int8[2,2] k = {1,2,3,4}> w = DequantizeLinear(k, half)  p = MatMul(x, w)  "
     "y = Mul(p, three)", kUnchanged, "quantized"},
    {"a Transpose before it", "float[n,2] x",
     "<int8[2,2] k = {1,2,3,4}> w = DequantizeLinear(k, half)  t = Transpose(w)  "
     "y = MatMul(x, t)", kUnchanged, "quantized"},
  });
  // clang-format on
}

TEST_CASE("slices-as-split", "[finish]") {
  // clang-format off
  check_examples("slices-as-split", {
    {"Slices", "float[n,8] x",
     "b = Slice(x, i4, imax, m1)  a = Slice(x, i0, i4, i1)  y = Sub(a, b)", "Split Sub"},
    {"Gathers before Reshapes", "float[2,n,4] x",
     "a = Gather(x, at0)  b = Gather(x, at1)  c = Reshape(a, m1)  d = Reshape(b, m1)  "
     "y = Sub(c, d)", "Split Squeeze Squeeze Reshape Reshape Sub"},
    {"Gathers that would each need a Squeeze", "float[2,n] x",
     "a = Gather(x, at0)  b = Gather(x, at1)  y = Sub(a, b)", kUnchanged},
    {"a gap", "float[n,8] x",
     "a = Slice(x, i0, i3, i1)  b = Slice(x, i5, i8, i1)  y = Sub(a, b)", kUnchanged},
    {"an overlap", "float[n,8] x",
     "a = Slice(x, i0, i5, i1)  b = Slice(x, i3, i8, i1)  y = Sub(a, b)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("channel-affine", "[finish]") {
  // clang-format off
  check_examples("channel-affine", {
    {"an image", "float[n,3,2,2] x, float[3,1,1] w_g, float[3,1,1] w_b",
     "m = Mul(x, w_g)  y = Add(m, w_b)", "BatchNormalization"},
    {"the last axis", "float[n,3,3] x, float[3] w_g, float[3] w_b",
     "m = Mul(x, w_g)  y = Add(m, w_b)", kUnchanged},
    {.what = "portable", .inputs = "float[n,3,2,2] x, float[3,1,1] w_g, float[3,1,1] w_b",
     .body = "m = Mul(x, w_g)  y = Add(m, w_b)", .ops = kUnchanged, .target = Target::Onnx},
  });
  // clang-format on
}

}  // namespace
}  // namespace onnx_opt::testing
