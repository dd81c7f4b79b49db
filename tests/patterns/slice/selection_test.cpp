#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kTokens = "float[n,s,4] x, float[4,4] w_, float[4] w_b, float[4,3] w_2";

// clang-format off
TEST_CASE("compute-selected", "[slice]") {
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
     "y = Gather<axis=1>(a, i1)", "Gather Shape MatMul MatMul MatMul ReduceMin Pow Gather Add MultiHeadAttention"},
    {"causal attention", kTokens,
     "a = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(x, x, x)  "
     "y = Gather<axis=1>(a, i1)", kUnchanged, "mixes-positions"},
    {"attention with perhaps no query", kTokens,
     "a = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x)  y = Slice(a, i1, i2, i1)",
     kUnchanged, "may-be-empty"},
    {"a Softmax over the positions", kTokens,
     "h = MatMul(x, w_)  p = Softmax<axis=1>(h)  y = Gather<axis=1>(p, at0)",
     kUnchanged, "mixes-positions"},
    {.what = "the whole is read too", .inputs = kTokens,
     .body = "h = MatMul(x, w_)  y = Gather<axis=1>(h, at0)", .ops = kUnchanged,
     .declined = "shared", .outputs = "float[] y, float[] h"},
    {"most positions", kTokens,
     "h = MatMul(x, w_)  y = Slice(h, i1, imax, i1)", kUnchanged, "most-positions"},
    {"no product to save", kTokens,
     "h = MatMul(x, w_)  r = Relu(h)  y = Gather<axis=1>(r, at0)", kUnchanged, "no-product", 18,
     "float[] y, float[] h"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
