#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

const std::string kStatistics =
    "<float[4] gamma = {1,-2,3,0.5}, float[4] beta = {4,3,2,1}, float[4] mean = {0,1,-1,2},"
    " float[4] variance = {0.2,1,2,3}> ";
const std::string kNorm = "y = BatchNormalization<epsilon=0.3>(c, gamma, beta, mean, variance)";
constexpr const char* kImage = "float[n,2,5,5] x, float[2,2,3,3] w_";
const std::string kPad = "<int64[8] k = {0,0,1,2,0,0,0,1}> p = Pad(x, k) ";

TEST_CASE("fold-batch-norm", "[conv]") {
  // clang-format off
  check_examples("fold-batch-norm", {
    {"Conv in groups", "float[n,4,5,5] x, float[4,2,3,3] w_, float[4] w_b",
     kStatistics
     + "c = Conv<group=2>(x, w_, w_b)  "
     + kNorm, "Conv"},
    {"ConvTranspose", "float[n,3,2,2] x, float[3,4,2,2] w_",
     kStatistics
     + "c = ConvTranspose(x, w_)  "
     + kNorm, "ConvTranspose"},
    {"ConvTranspose in groups", "float[n,4,2,2] x, float[4,2,2,2] w_",
     kStatistics
     + "c = ConvTranspose<group=2>(x, w_)  "
     + kNorm, "ConvTranspose"},
    {"Gemm", "float[n,4] x, float[4,4] w_",
     kStatistics
     + "c = Gemm<alpha=2.0, beta=3.0>(x, w_, half)  "
     + kNorm, "Gemm"},
    {"Gemm with transB", "float[n,4] x, float[4,4] w_",
     kStatistics
     + "c = Gemm<transB=1>(x, w_)  "
     + kNorm, "Gemm"},
    {"weights that are an input", "float[n,4] x, float[4,4] z",
     kStatistics
     + "c = Gemm(x, z)  "
     + kNorm, kUnchanged, "not-constant"},
    {.what = "the product is read twice", .inputs = "float[n,4] x, float[4,4] w_",
     .body = kStatistics
     + "c = Gemm(x, w_)  "
     + kNorm, .ops = kUnchanged, .declined = "shared", .outputs = "float[] y, float[] c"},
    {.what = "no room to copy a shared weight", .inputs = "float[n,400] x, float[400,4] w_",
     .body = kStatistics
     + "d = Gemm(x, w_, one)  c = Gemm(x, w_)  "
     + kNorm, .ops = kUnchanged, .declined = "too-large", .outputs = "float[] y, float[] d",
     .max_growth_bytes = 0},
  });
  // clang-format on
}

TEST_CASE("fold-affine", "[conv]") {
  // clang-format off
  check_examples("fold-affine", {
    {"after a Conv", "float[n,2,4,4] x, float[3,2,1,1] w_, float[3,1,1] w_s, float[1,3,1,1] w_t",
     "c = Conv(x, w_)  m = Mul(w_s, c)  d = Div(m, three)  y = Sub(d, w_t)", "Conv"},
    {"after a LayerNormalization", "float[n,2,4] x, float[4] w_, float[4] w_s",
     "c = LayerNormalization(x, w_)  m = Mul(c, w_s)  y = Add(m, one)", "LayerNormalization"},
    {"after an InstanceNormalization", "float[n,2,4] x, float[2] w_, float[2,1] w_s",
     "c = InstanceNormalization(x, w_, w_)  y = Mul(c, w_s)", "InstanceNormalization"},
    {"along the width", "float[n,2,3,3] x, float[3,2,1,1] w_, float[3] w_s",
     "c = Conv(x, w_)  y = Mul(c, w_s)", kUnchanged, "not-per-channel"},
    {"a division by zero", "float[n,2,3,3] x, float[3,2,1,1] w_",
     "c = Conv(x, w_)  y = Div(c, zero)", kUnchanged, "not-finite"},
  });
  // clang-format on
}

TEST_CASE("keep-pad-apart", "[conv]") {
  const auto applied = [](const std::string& rest, const Setup& setup = {}) {
    return rewrite("keep-pad-apart", graph_text({.inputs = kImage, .body = kPad + rest}), setup)
        .applied("keep-pad-apart");
  };
  CHECK(applied("y = MaxPool<kernel_shape=[3,3]>(p)") == 1);
  CHECK(applied("y = AveragePool<kernel_shape=[1,1]>(p)") == 1);
  CHECK(applied("m = MaxPool<kernel_shape=[1,1]>(p)  y = Add(m, p)") == 0);
  CHECK(applied("y = Conv(p, w_)") == 0);
  const Setup newer{.target = find_target("onnxruntime:1.32").value()};
  CHECK(applied("y = MaxPool<kernel_shape=[3,3]>(p)", newer) == 0);
}

TEST_CASE("fold-pad", "[conv]") {
  // clang-format off
  check_examples("fold-pad", {
    {"Conv", kImage,
     kPad
     + "y = Conv<pads=[1,0,0,1]>(p, w_)", "Conv"},
    {"chosen axes", kImage,
     "<int64[2] k = {1,2}> p = Pad(x, k, zero, m1)  y = Conv<auto_pad=\"VALID\">(p, w_)", "Conv"},
    {"AveragePool", kImage,
     kPad
     + "y = AveragePool<kernel_shape=[3,3]>(p)", "AveragePool"},
    {"MaxPool after Relu", kImage,
     "<int64[8] k = {0,0,1,1,0,0,1,1}> r = Relu(x)  p = Pad(r, k)  "
     "y = MaxPool<kernel_shape=[3,3]>(p)", "Relu MaxPool"},
    {"MaxPool of any sign", kImage,
     kPad
     + "y = MaxPool<kernel_shape=[3,3]>(p)", kUnchanged, "other-fill"},
    {"AveragePool that ignores its own padding", kImage,
     kPad
     + "y = AveragePool<kernel_shape=[3,3], pads=[1,0,0,0]>(p)", kUnchanged, "other-fill"},
    {"a MaxPool keeps the Pad", kImage,
     kPad
     + "c = Conv(p, w_)  m = MaxPool<kernel_shape=[3,3]>(p)  y = Add(c, m)", kUnchanged,
     "other-fill pad-stays"},
    {"a small window", kImage,
     kPad
     + "y = AveragePool<kernel_shape=[2,2]>(p)", kUnchanged, "window-in-padding"},
    {"reflection", kImage,
     "<int64[2] k = {1,2}> p = Pad<mode=\"reflect\">(x, k, \"\", m1)  y = Conv(p, w_)", kUnchanged,
     "other-fill"},
    {"the batch axis", kImage,
     "<int64[2] k = {1,2}> p = Pad(x, k, zero, i0)  y = Conv(p, w_)", kUnchanged, "not-spatial"},
    {"automatic padding", kImage,
     kPad
     + "y = Conv<auto_pad=\"SAME_UPPER\">(p, w_)", kUnchanged, "auto-pad"},
  });
  // clang-format on
}

}  // namespace
}  // namespace onnx_opt::testing
