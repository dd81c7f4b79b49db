#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kRows = "float[n,3,4] x, float[n,3,4] z, float[4] w_g, float[4] w_b";
const std::string kRms =
    "p = Pow(s, two)  u = ReduceMean(p, m1)  v = Add(u, eps)  r = Sqrt(v)  q = Div(s, r) ";

// clang-format off
TEST_CASE("residual-sum", "[norm]") {
  const char* wide = "float[n,s,256] x, float[n,s,256] z, float[256] w_b, float[256] w_g";
  const std::string norm = "y = LayerNormalization(a, w_g)";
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
     "a = Add(x, z)  p = Pow(a, two)  u = ReduceMean(p, m1)  r = Sqrt(u)  y = Div(a, r)", "Add Pow ReduceMean Sqrt Div"},
    {"narrow", "float[n,s,8] x, float[8] w_g", "a = Add(x, x)  " + norm, kUnchanged, "narrow"},
    {"narrow, where SkipLayerNormalization would lose digits", kRows,
     "b = Add(w_b, z)  a = Add(x, b)  n = LayerNormalization(a, w_g)  y = Mul(n, a)",
     "Sum LayerNormalization Mul"},
    {"four axes", "float[n,s,1,256] x, float[256] w_g", "a = Add(x, x)  " + norm, kUnchanged, "no-faster"},
    {.what = "float16", .inputs = "float16[n,s,256] x, float16[256] w_g",
     .body = "a = Add(x, x)  " + norm, .ops = kUnchanged, .declined = "no-faster", .outputs = "float16[] y"},
  });
}

TEST_CASE("skip-layer-norm", "[norm]") {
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
     .body = "s = Add(x, z)  y = LayerNormalization(s, w_g)", .ops = "Add LayerNormalization",
     .target = Target::Onnx},
  });
}

TEST_CASE("skip-rms-norm", "[norm]") {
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
     + "y = Mul(w_g, q)", "Mul Pow ReduceMean Add Sqrt Div Mul"},
  });
}

TEST_CASE("bias-gelu", "[norm]") {
  check_examples("bias-gelu", {
    {"erf", kRows,
     "b = Add(w_b, x)  y = com.microsoft.Gelu(b)", "BiasGelu"},
    {"tanh", kRows,
     "b = Add(x, w_b)  y = Gelu<approximate=\"tanh\">(b)", "FastGelu", "", 20},
    {"along another axis", "float[n,4,4] x, float[4,1] w_b",
     "b = Add(x, w_b)  y = com.microsoft.Gelu(b)", "Add Gelu"},
    {.what = "portable", .inputs = kRows,
     .body = "b = Add(x, w_b)  y = Gelu(b)", .ops = "Add Gelu", .opset = 20,
     .target = Target::Onnx},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
