#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kRows = "float[n,3,4] x, float[4] w_g, float[1,1,4] w_b";
const std::string kVariance =
    "m = ReduceMean(x, m1)  d = Sub(x, m)  p = Pow(d, two)  u = ReduceMean(p, m1)  v = Add(u, "
    "eps) ";
const std::string kTwoAxes =
    "<int64[2] k = {1,2}> m = ReduceMean(x, k)  d = Sub(x, m)  p = Pow(d, two) "
    "u = ReduceMean(p, k)  r = Sqrt(u)  q = Div(d, r)  y = Mul(q, w_g)";
const std::string kOldNorm =
    "m = ReduceMean<axes=[-1]>(x)  d = Sub(x, m)  p = Pow(d, two)  u = ReduceMean<axes=[2]>(p) "
    "v = Add(u, eps)  r = Sqrt(v)  y = Div(d, r)";
const std::string kOverAxis1 =
    "m = ReduceMean(x, i1)  d = Sub(x, m)  p = Pow(d, two)  u = ReduceMean(p, i1)  "
    "v = Add(u, eps)  r = Sqrt(v)  q = Div(d, r) ";
const std::string kMeanSquare =
    "p = Pow(x, two)  u = ReduceMean(p, m1)  v = Add(u, eps)  r = Sqrt(v) ";

// clang-format off
TEST_CASE("layer-norm", "[norm]") {
  check_examples("layer-norm", {
    {"as PyTorch exports it", kRows,
     kVariance +
     "r = Sqrt(v)  q = Div(d, r)  s = Mul(q, w_g)  y = Add(w_g, s)", "LayerNormalization"},
    {"between Transposes, which some releases cancel first", "float[n,4,3] z, float[4] w_g",
     "x = Transpose<perm=[0,2,1]>(z)  " + kVariance + "r = Sqrt(v)  q = Div(d, r)  s = Mul(q, w_g)  "
     "t = Add(s, w_g)  y = Transpose<perm=[0,2,1]>(t)",
     "Transpose ReduceMean Sub LayerNormalization Transpose"},
    {"without scale and shift", kRows,
     kVariance + "r = Sqrt(v)  y = Div(d, r)", "ReduceMean Sub LayerNormalization"},
    {"by a power, with numbers", kRows,
     "<float e = {-0.5}>  " + kVariance +
     "r = Pow(v, e)  q = Mul(r, d)  s = Mul(q, two)  y = Add(s, three)", "ReduceMean Sub LayerNormalization"},
    {"as TensorFlow does", kRows,
     kVariance + "r = Sqrt(v)  i = Reciprocal(r)  f = Mul(i, w_g)  a = Mul(x, f)  b = Mul(m, f)  "
     "c = Sub(w_b, b)  y = Add(a, c)", "ReduceMean Sub LayerNormalization"},
    {"as Flax does", kRows,
     "m = ReduceMean(x, m1)  xx = Mul(x, x)  e = ReduceMean(xx, m1)  mm = Mul(m, m)  "
     "u = Sub(e, mm)  p = Max(zero, u)  v = Add(p, eps)  r = Sqrt(v)  i = Div(one, r)  "
     "f = Mul(i, w_g)  d = Sub(x, m)  s = Mul(d, f)  y = Add(s, w_b)", "ReduceMean Sub LayerNormalization"},
    {"an unbiased variance", kRows,
     "m = ReduceMean(x, i2)  d = Sub(x, m)  p = Mul(d, d)  t = ReduceSum(p, m1)  "
     "u = Div(t, three)  v = Add(u, eps)  r = Sqrt(v)  q = Div(d, r)  y = Mul(q, w_g)",
     "ReduceMean Sub LayerNormalization"},
    {.what = "float16 with statistics in float32", .inputs = "float16[n,4] h, float16[4] w_g",
     .body = "x = Cast<to=1>(h)  " + kVariance +
     "r = Sqrt(v)  q = Div(d, r)  c = Cast<to=10>(q)  y = Mul(c, w_g)",
     .ops = "Cast ReduceMean Sub LayerNormalization Cast", .outputs = "float16[] y"},
    {.what = "float16 as some releases fuse it", .inputs = "float16[n,4] h, float16[4] w_g",
     .body = "x = Cast<to=1>(h)  " + kVariance +
     "r = Sqrt(v)  q = Div(d, r)  c = Cast<to=10>(q)  s = Mul(c, w_g)  y = Add(s, w_g)",
     .ops = kUnchanged, .declined = "left-to-runtime", .outputs = "float16[] y"},
    {.what = "a release that keeps the digits", .inputs = kRows,
     .body = kVariance + "r = Sqrt(v)  y = Div(d, r)", .ops = "LayerNormalization",
     .target = *find_target("onnxruntime:1.32")},
    {"over the channels", "float[n,32,h,2] x, float[32,1,1] w_g, float[32,1,1] w_b",
     kOverAxis1 + "s = Mul(w_g, q)  y = Add(s, w_b)",
     "ReduceMean Sub Transpose LayerNormalization Transpose"},
    {"over few channels", kRows, kOverAxis1 + "y = Neg(q)", kUnchanged, "few-channels"},
    {"over a dynamic middle axis", "float[n,c,4] x", kOverAxis1 + "y = Neg(q)", kUnchanged,
     "other-axes"},
    {"a scale along another axis stays outside", "float[n,4,4] x, float[4,1] w_g",
     kVariance + "r = Sqrt(v)  q = Div(d, r)  y = Mul(q, w_g)", "ReduceMean Sub LayerNormalization Mul"},
    {"two axes", "float[n,3,4] x, float[3,4] w_g",
     kTwoAxes, "ReduceMean Sub LayerNormalization"},
    {.what = "two axes after an Add", .inputs = "float[n,3,4] z, float[3,4] w_g",
     .body = "<int64[2] k = {1,2}> x = Add(z, z)  m = ReduceMean(x, k)  d = Sub(x, m)  "
     "p = Pow(d, two)  u = ReduceMean(p, k)  r = Sqrt(u)  y = Div(d, r)", .ops = kUnchanged,
     .declined = "several-axes-after-add", .target = *find_target("onnxruntime:1.32")},
    {"a dynamic size", "float[3,n] x",
     kVariance + "r = Sqrt(v)  y = Div(d, r)", kUnchanged, "size-unknown"},
    {"one element", "float[3,1] x",
     kVariance + "r = Sqrt(v)  y = Div(d, r)", kUnchanged, "too-few-elements"},
    {.what = "float64", .inputs = "double[n,4] x",
     .body = "m = ReduceMean(x, m1)  d = Sub(x, m)  p = Mul(d, d)  u = ReduceMean(p, m1)  "
     "r = Sqrt(u)  y = Div(d, r)", .ops = kUnchanged, .declined = "float64",
     .outputs = "double[] y"},
    {"epsilon outside the root", kRows,
     kVariance + "r = Sqrt(u)  e = Add(r, eps)  y = Div(d, e)", kUnchanged, "no-quotient"},
    {"the default target raises the opset", kRows,
     kOldNorm, "ReduceMean Sub LayerNormalization", "", 13},
    {.what = "the portable one does not", .inputs = kRows,
     .body = kOldNorm, .ops = kUnchanged, .declined = "opset-too-old", .opset = 13,
     .target = Target::Onnx},
  });
}

TEST_CASE("instance-norm", "[norm]") {
  const std::string norm = kVariance + "r = Sqrt(v)  y = Div(d, r)";
  check_examples("instance-norm", {
    {"over time", "float[n,3,t] x", norm,
     "ReduceMean Shape Shape Sub Max Concat Reshape InstanceNormalization Reshape"},
    {"never empty, with a scale and a shift", "float[n,3,t] z, float[3,1] w_g",
     "<int64[2] k = {1,0}> x = Pad(z, k, zero, m1)  " + kVariance +
     "r = Sqrt(v)  q = Div(d, r)  s = Mul(q, w_g)  y = Sub(s, one)", "Pad ReduceMean Sub InstanceNormalization"},
    {"perhaps empty, before opset 14", "float[n,3,t] x", kOldNorm, kUnchanged, "may-be-empty", 13},
    {"over an image", "float[n,3,h,5] x",
     "<int64[2] k = {2,3}> m = ReduceMean(x, k)  d = Sub(x, m)  p = Mul(d, d)  u = ReduceMean(p, k)"
     "v = Add(u, eps)  r = Sqrt(v)  y = Div(d, r)",
     "ReduceMean Shape Shape Sub Mul Max Concat Reshape InstanceNormalization Reshape"},
    {"over rows of an image", "float[n,3,h,t] x", norm, kUnchanged, "no-instances"},
    {"a fixed size, which makes it a layer normalization", "float[n,3,4] x", norm, "ReduceMean Sub Pow ReduceMean Add Sqrt Div"},
    {"dynamic channels", "float[n,c,t] x", norm, kUnchanged, "no-instances"},
    {"not centred", "float[n,3,t] x", kMeanSquare + "y = Div(x, r)", "Pow ReduceMean Add Sqrt Div"},
    {.what = "no room", .inputs = "float[n,3,t] x", .body = norm, .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
}

TEST_CASE("rms-norm", "[norm]") {
  check_examples("rms-norm", {
    {"the standard operator", kRows,
     kMeanSquare + "q = Div(x, r)  y = Mul(w_g, q)", "RMSNormalization", "", 23},
    {"a reciprocal", kRows,
     kMeanSquare +
     "i = Reciprocal(r)  q = Mul(x, i)  y = Mul(w_g, q)", "Pow ReduceMean Add Sqrt Div Mul"},
    {.what = "float16", .inputs = "float16[n,4] h, float16[4] w_g",
     .body = "x = Cast<to=1>(h)  " + kMeanSquare +
     "i = Div(one, r)  q = Mul(x, i)  c = Cast<to=10>(q)  y = Mul(w_g, c)",
     .ops = "RMSNormalization", .opset = 23, .outputs = "float16[] y"},
    {"a vector", "float[4] x", kMeanSquare + "i = Reciprocal(r)  y = Mul(x, i)", kUnchanged, "runtime-would-fail"},
    {"a dynamic size", "float[3,n] x", kMeanSquare + "i = Reciprocal(r)  y = Mul(x, i)", kUnchanged, "runtime-would-fail"},
    {"an input as the scale, which may be one number", "float[3,4] x, float[1] g",
     kMeanSquare + "i = Reciprocal(r)  q = Mul(x, i)  y = Mul(q, g)", kUnchanged, "runtime-would-fail"},
    {"an input as the scale of each feature", "float[3,4] x, float[4] g",
     kMeanSquare + "i = Reciprocal(r)  q = Mul(x, i)  y = Mul(q, g)", "Pow ReduceMean Add Sqrt Div Mul"},
    {"the Div form already", kRows,
     kMeanSquare + "y = Div(x, r)", "Pow ReduceMean Add Sqrt Div"},
    {"between Casts to bfloat16", "float[n,4] z",
     "h = Cast<to=16>(z)  x = Cast<to=1>(h)  " + kMeanSquare +
     "q = Div(x, r)  c = Cast<to=16>(q)  y = Cast<to=1>(c)", kUnchanged, "bfloat16", 23},
    {"another numerator", kRows,
     kMeanSquare + "z = Neg(x)  y = Div(z, r)", kUnchanged, "no-quotient", 23},
  });
}

TEST_CASE("keep-norm-apart", "[norm]") {
  const std::string rest =
      "d = Sub(x, m)  p = Pow(d, two)  u = ReduceMean(p, m1)  v = Add(u, eps)  "
      "r = Sqrt(v)  q = Div(d, r)  s = Mul(q, w_g)  y = Add(s, w_g)";
  const auto cleaned = [&](const std::string& mean) {
    return rewrite("keepdims,keep-norm-apart", graph_text({.inputs = kRows, .body = mean + rest}));
  };
  CHECK(cleaned("k = ReduceMean<keepdims=0>(x, m1)  m = Unsqueeze(k, m1) ").count("Pow") == 0);
  CHECK(cleaned("m = ReduceMean(x, m1) ").count("Pow") == 1);

  check_examples("keep-norm-apart", {
    {"the RMS norm of a vector", "float[4] x", kMeanSquare + "y = Div(x, r)",
     "Mul ReduceMean Add Sqrt Div"},
    {"a scale of one number", "float[n,4] x, float[1] w_g",
     kMeanSquare + "q = Div(x, r)  y = Mul(q, w_g)", "Mul ReduceMean Add Sqrt Div Mul"},
    {"an ordinary RMS norm", kRows, kMeanSquare + "q = Div(x, r)  y = Mul(q, w_g)", "Pow ReduceMean Add Sqrt Div Mul"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
