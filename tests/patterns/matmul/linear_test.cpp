#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kTokens = "float[n,s,4] x, float[4,4] w_, float[4] w_b, float[4,3] w_2";

// clang-format off
TEST_CASE("merge-linear", "[matmul]") {
  check_examples("merge-linear", {
    {"with biases", kTokens,
     "h = MatMul(x, w_)  b = Add(h, w_b)  y = MatMul(b, w_2)", "MatMul Add"},
    {"Gemms", "float[n,4] x, float[5,4] w_, float[5] w_b, float[3,5] w_2, float[1,3] w_c",
     "h = Gemm<transB=1>(x, w_, w_b)  y = Gemm<transB=1>(h, w_2, w_c)", "MatMul Add"},
    {"a bottleneck", "float[n,8] x, float[8,2] w_, float[2,8] w_2",
     "h = MatMul(x, w_)  y = MatMul(h, w_2)", kUnchanged, "low-rank"},
  });
}

TEST_CASE("relu-bias", "[matmul]") {
  const std::string rest = "r = Relu(a)  g = MatMul(r, w_)  ";
  const std::string block = "h = MatMul(x, w_)  a = Add(w_b, h)  " + rest;
  check_examples("relu-bias", {
    {"a feed-forward block", kTokens, block + "y = Add(g, w_b)", "MatMul Max MatMul Add"},
    {"no second bias", kTokens, block + "y = Add(g, x)", "MatMul Add Relu MatMul Add"},
    {"two axes", "float[n,4] x, float[4,4] w_, float[4] w_b", block + "y = Add(g, w_b)", kUnchanged, "no-faster"},
    {"the activations are read too", kTokens, block + "b = Add(g, w_b)  y = Mul(b, r)", kUnchanged, "shared"},
    {"a large bias", kTokens,
     "<float[4] b = {0,1,-1000,0}> h = MatMul(x, w_)  a = Add(h, b)  " + rest + "y = Add(g, w_b)",
     kUnchanged, "large-offset"},
    {"the result is rounded", kTokens, block + "b = Add(g, w_b)  y = Floor(b)", kUnchanged,
     "feeds-rounding"},
    {.what = "no room to copy a shared bias", .inputs = "float[n,s,32] x, float[32,32] w_, float[32] w_b",
     .body = block + "y = Add(g, w_b)", .ops = kUnchanged, .declined = "too-large",
     .max_growth_bytes = 0},
    {.what = "portable", .inputs = kTokens, .body = block + "y = Add(g, w_b)", .ops = kUnchanged, .declined = "no-faster",
     .target = Target::Onnx},
  });
}

TEST_CASE("merge-value-output", "[matmul]") {
  check_examples("merge-value-output", {
    {"unfused", "float[n,s,s] p, float[n,s,4] x, float[4,4] w_, float[4] w_b, float[4,3] w_2",
     "h = MatMul(x, w_)  v = Add(h, w_b)  c = MatMul(p, v)  y = MatMul(c, w_2)",
     "MatMul Add MatMul"},
    {"packed", "float[n,s,4] x, float[4,12] w_, float[12] w_b, float[4,3] w_2",
     "c = com.microsoft.Attention<num_heads=1>(x, w_, w_b)  y = MatMul(c, w_2)", "Attention"},
    {"two heads", "float[n,s,4] x, float[4,12] w_, float[12] w_b, float[4,4] w_2",
     "c = com.microsoft.Attention<num_heads=2>(x, w_, w_b)  y = MatMul(c, w_2)", kUnchanged, "several-heads"},
    {"a wider output", "float[n,s,s] p, float[n,s,4] x, float[4,4] w_, float[4,9] w_2",
     "v = MatMul(x, w_)  c = MatMul(p, v)  y = MatMul(c, w_2)", kUnchanged, "wider"},
  });
}

TEST_CASE("scale-into-weights", "[matmul]") {
  check_examples("scale-into-weights", {
    {"after a layer and a Transpose", kTokens,
     "h = MatMul(x, w_)  b = Add(h, w_b)  t = Transpose(b)  y = Div(t, three)",
     "MatMul Add Transpose"},
    {"one factor for each feature", kTokens,
     "h = MatMul(x, w_)  y = Mul(w_b, h)", "MatMul"},
    {"before a layer", kTokens,
     "s = Mul(x, three)  y = MatMul(s, w_)", "MatMul"},
    {"the end of a gated activation", kTokens,
     "g = Erf(x)  m = Mul(x, g)  s = Mul(m, half)  y = MatMul(s, w_)", kUnchanged, "part-of-pattern"},
    {"the result is rounded", kTokens,
     "h = MatMul(x, w_)  s = Mul(h, three)  y = Round(s)", kUnchanged, "feeds-rounding"},
    {.what = "no room to copy a shared weight", .inputs = "float[n,32] x, float[32,32] w_",
     .body = "h = MatMul(x, w_)  r = Relu(h)  g = MatMul(r, w_)  y = Mul(g, three)",
     .ops = kUnchanged, .declined = "too-large", .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
