#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kTokens = "float[n,s,4] x, float[4,4] w_, float[4] w_b, float[4,3] w_2";
constexpr const char* kImage = "float[n,64,h,3] x, float[2,64,3,3] w_, float[2] w_b";
const std::string kConv = "y = Conv<pads=[1,1,1,1]>(r, w_, w_b)";

TEST_CASE("compute-selected", "[arithmetic]") {
  // clang-format off
  check_examples("compute-selected", {
    {"a residual block", kTokens,
     "h = MatMul(x, w_)  r = Relu(h)  s = Add(r, x)  n = LayerNormalization(s, w_b)  "
     "y = Gather<axis=1>(n, at0)", "Gather MatMul Relu Add LayerNormalization Squeeze"},
    {"the last position", kTokens,
     "h = MatMul(x, w_)  b = Add(h, w_b)  y = Slice(b, m1, imax, i1)", "Slice MatMul Add"},
    {"a norm whose sum is read", kTokens,
     "n, \"\", \"\", s = com.microsoft.SkipLayerNormalization(x, x, w_b)  h = MatMul(n, w_)  "
     "a = Add(h, s)  y = Gather<axis=1>(a, i1)", "Gather SkipLayerNormalization MatMul Add"},
    {"unfused attention", kTokens,
     "<int64[4] heads = {0,0,2,2}> r = Reshape(x, heads)  q = Transpose<perm=[0,2,1,3]>(r)  "
     "k = Transpose<perm=[0,2,3,1]>(r)  s = MatMul(q, k)  p = Softmax(s)  "
     "y = Gather<axis=2>(p, i1)", "Reshape Transpose Gather Transpose MatMul Softmax"},
    {"queries and their bias", "float[n,s,4] x, float[n,1,s,s] z",
     "a = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, \"\", \"\", z)  "
     "y = Gather<axis=1>(a, i1)", "Gather Gather MultiHeadAttention"},
    {"packed attention", "float[n,s,4] x, int32[n,s] k, float[4,12] w_, float[12] w_b",
     "a = com.microsoft.Attention<num_heads=2, scale=0.3>(x, w_, w_b, k)  "
     "y = Gather<axis=1>(a, i1)", "Gather MatMul MatMul MatMul MultiHeadAttention"},
    {"causal attention", kTokens,
     "a = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x)  "
     "y = Gather<axis=1>(a, i1)", kUnchanged},
    {"attention with perhaps no query", kTokens,
     "a = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)  y = Slice(a, i1, i2, i1)",
     kUnchanged},
    {"a Softmax over the positions", kTokens,
     "h = MatMul(x, w_)  p = Softmax<axis=1>(h)  y = Gather<axis=1>(p, at0)", kUnchanged},
    {.what = "the whole is read too", .inputs = kTokens,
     .body = "h = MatMul(x, w_)  y = Gather<axis=1>(h, at0)", .ops = kUnchanged,
     .outputs = "float[] y, float[] h"},
    {"most positions", kTokens,
     "h = MatMul(x, w_)  y = Slice(h, i1, imax, i1)", kUnchanged},
    {"no product to save", kTokens,
     "h = Relu(x)  y = Gather<axis=1>(h, at0)", kUnchanged},
  });
  // clang-format on
}

/// A Resize with these attributes that doubles the image, and a padded 3x3 Conv.
std::string upsampling(const std::string& attributes = "") {
  return "<float[4] k = {1,1,2,2}> r = Resize" + attributes + R"((x, "", k)  )" + kConv;
}

TEST_CASE("upsample-conv", "[arithmetic]") {
  // clang-format off
  check_examples("upsample-conv", {
    {"for ONNX Runtime", kImage, upsampling(), "Conv DepthToSpace Slice"},
    {.what = "portable", .inputs = kImage,
     .body = upsampling(R"(<coordinate_transformation_mode="asymmetric", nearest_mode="floor">)"),
     .ops = "Conv DepthToSpace Slice", .target = Target::Onnx},
    {"by sizes", "float[1,64,2,3] x, float[2,64,3,3] w_",
     R"(<int64[4] k = {1,64,4,6}> r = Resize(x, "", "", k)  y = Conv<auto_pad="SAME_UPPER">(r, w_))",
     "ConvTranspose", "", 22},
    {"interpolation", kImage, upsampling(R"(<mode="linear">)"), kUnchanged},
    {"rounding that shifts the pixels", kImage, upsampling(R"(<nearest_mode="floor">)"), kUnchanged},
    {"three times the size", kImage, R"(<float[4] k = {1,1,3,3}> r = Resize(x, "", k)  )" + kConv,
     kUnchanged},
    {"no padding", kImage, R"(<float[4] k = {1,1,2,2}> r = Resize(x, "", k)  y = Conv(r, w_))",
     kUnchanged},
    {"few channels", "float[n,4,3,3] x, float[2,4,3,3] w_, float[2] w_b", upsampling(), kUnchanged,
     "few-channels"},
    {.what = "no room", .inputs = kImage, .body = upsampling(), .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
  // clang-format on
}

TEST_CASE("merge-linear", "[arithmetic]") {
  // clang-format off
  check_examples("merge-linear", {
    {"with biases", kTokens,
     "h = MatMul(x, w_)  b = Add(h, w_b)  y = MatMul(b, w_2)", "MatMul Add"},
    {"Gemms", "float[n,4] x, float[5,4] w_, float[5] w_b, float[3,5] w_2, float[1,3] w_c",
     "h = Gemm<transB=1>(x, w_, w_b)  y = Gemm<transB=1>(h, w_2, w_c)", "MatMul Add"},
    {"a bottleneck", "float[n,8] x, float[8,2] w_, float[2,8] w_2",
     "h = MatMul(x, w_)  y = MatMul(h, w_2)", kUnchanged, "low-rank"},
    {"Convs",
     "float[n,2,5,5] x, float[4,2,3,3] w_, float[4] w_b, float[3,4,1,1] w_2, float[3] w_c",
     "h = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w_, w_b)  y = Conv(h, w_2, w_c)", "Conv"},
    {"a padded 1x1 Conv", "float[n,2,5,5] x, float[4,2,3,3] w_, float[4] w_b, float[3,4,1,1] w_2",
     "h = Conv(x, w_, w_b)  y = Conv<pads=[1,1,1,1]>(h, w_2)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("relu-bias", "[arithmetic]") {
  const std::string rest = "r = Relu(a)  g = MatMul(r, w_)  ";
  const std::string block = "h = MatMul(x, w_)  a = Add(w_b, h)  " + rest;
  // clang-format off
  check_examples("relu-bias", {
    {"a feed-forward block", kTokens, block + "y = Add(g, w_b)", "MatMul Max MatMul Add"},
    {"no second bias", kTokens, block + "y = Add(g, x)", kUnchanged},
    {"two axes", "float[n,4] x, float[4,4] w_, float[4] w_b", block + "y = Add(g, w_b)", kUnchanged},
    {"the activations are read too", kTokens, block + "b = Add(g, w_b)  y = Mul(b, r)", kUnchanged},
    {"a large bias", kTokens,
     "<float[4] b = {0,1,-1000,0}> h = MatMul(x, w_)  a = Add(h, b)  " + rest + "y = Add(g, w_b)",
     kUnchanged, "large-offset"},
    {"the result is rounded", kTokens, block + "b = Add(g, w_b)  y = Floor(b)", kUnchanged,
     "feeds-rounding"},
    {.what = "no room to copy a shared bias", .inputs = "float[n,s,32] x, float[32,32] w_, float[32] w_b",
     .body = block + "y = Add(g, w_b)", .ops = kUnchanged, .declined = "too-large",
     .max_growth_bytes = 0},
    {.what = "portable", .inputs = kTokens, .body = block + "y = Add(g, w_b)", .ops = kUnchanged,
     .target = Target::Onnx},
  });
  // clang-format on
}

TEST_CASE("merge-value-output", "[arithmetic]") {
  // clang-format off
  check_examples("merge-value-output", {
    {"unfused", "float[n,s,s] p, float[n,s,4] x, float[4,4] w_, float[4] w_b, float[4,3] w_2",
     "h = MatMul(x, w_)  v = Add(h, w_b)  c = MatMul(p, v)  y = MatMul(c, w_2)",
     "MatMul Add MatMul"},
    {"packed", "float[n,s,4] x, float[4,12] w_, float[12] w_b, float[4,3] w_2",
     "c = com.microsoft.Attention<num_heads=1>(x, w_, w_b)  y = MatMul(c, w_2)", "Attention"},
    {"two heads", "float[n,s,4] x, float[4,12] w_, float[12] w_b, float[4,4] w_2",
     "c = com.microsoft.Attention<num_heads=2>(x, w_, w_b)  y = MatMul(c, w_2)", kUnchanged},
    {"a wider output", "float[n,s,s] p, float[n,s,4] x, float[4,4] w_, float[4,9] w_2",
     "v = MatMul(x, w_)  c = MatMul(p, v)  y = MatMul(c, w_2)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("affine-into-conv", "[arithmetic]") {
  // clang-format off
  check_examples("affine-into-conv", {
    {"a normalized image",
     "float[n,3,4,4] x, float[3,1,1] w_m, float[3,1,1] w_s, float[2,3,2,2] w_",
     "c = Sub(x, w_m)  s = Mul(c, w_s)  y = Conv(s, w_)", "Conv"},
    {"padding takes the scale but not the offset",
     "float[n,3,4,4] x, float[3,1,1] w_m, float[3,1,1] w_s, float[2,3,2,2] w_",
     "c = Sub(x, w_m)  s = Mul(c, w_s)  y = Conv<pads=[1,0,0,0]>(s, w_)", "Sub Conv", "padded"},
    {"the scale of a normalization over the channels",
     "float[n,3,4,4] x, float[3,1,1] w_s, float[2,3,2,2] w_",
     "p = ReduceSumSquare(x, i1)  r = Sqrt(p)  q = Div(x, r)  s = Mul(q, w_s)  y = Conv(s, w_)",
     "ReduceSumSquare Sqrt Div Conv"},
    {"groups", "float[n,2,4,4] x, float[2,1,1] w_s, float[2,1,2,2] w_",
     "s = Mul(x, w_s)  y = Conv<group=2>(s, w_)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("scale-into-weights", "[arithmetic]") {
  // clang-format off
  check_examples("scale-into-weights", {
    {"after a layer and a Transpose", kTokens,
     "h = MatMul(x, w_)  b = Add(h, w_b)  t = Transpose(b)  y = Div(t, three)",
     "MatMul Add Transpose"},
    {"one factor for each feature", kTokens,
     "h = MatMul(x, w_)  y = Mul(w_b, h)", "MatMul"},
    {"before a layer", kTokens,
     "s = Mul(x, three)  y = MatMul(s, w_)", "MatMul"},
    {"the end of a gated activation", kTokens,
     "g = Erf(x)  m = Mul(x, g)  s = Mul(m, half)  y = MatMul(s, w_)", kUnchanged},
    {"the result is rounded", kTokens,
     "h = MatMul(x, w_)  s = Mul(h, three)  y = Round(s)", kUnchanged, "feeds-rounding"},
    {.what = "no room to copy a shared weight", .inputs = "float[n,32] x, float[32,32] w_",
     .body = "h = MatMul(x, w_)  r = Relu(h)  g = MatMul(r, w_)  y = Mul(g, three)",
     .ops = kUnchanged, .declined = "too-large", .max_growth_bytes = 0},
  });
  // clang-format on
}

}  // namespace
}  // namespace onnx_opt::testing
