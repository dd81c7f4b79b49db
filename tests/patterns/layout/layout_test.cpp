#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("merge-layout", "[layout]") {
  check_examples("merge-layout", {
    {"two Reshapes", "float[n,4,6] x",
     "<int64[2] a = {-1, 6}, int64[4] b = {-1, 4, 2, 3}>  t = Reshape(x, a)  y = Reshape(t, b)",
     "Reshape"},
    {"the second Reshape copies a size of the first", "float[n,4,6] x",
     "<int64[2] a = {-1, 6}, int64[3] b = {0, 2, 3}>  t = Reshape(x, a)  y = Reshape(t, b)",
     "Reshape"},
    {"heads split and merged again", "float[n,s,8] x",
     R"(<int64[4] a = {0, 0, 2, 4}, int64[3] b = {0, 0, 8}>
        h = Reshape(x, a)  t = Transpose<perm=[0,2,1,3]>(h)  u = Transpose<perm=[0,2,1,3]>(t)
        v = Reshape(u, b)  y = Relu(v))", "Relu"},
    {"Transposes with a Reshape between them", "float[2,3,4,5] x",
     R"(<int64[3] a = {6, 4, 5}>
        t = Transpose<perm=[1,0,2,3]>(x)  r = Reshape(t, a)  y = Transpose<perm=[0,2,1]>(r))",
     "Transpose Reshape", "no-shorter"},
    {"a Transpose of axes of size 1", "float[3,1,4] x", "y = Transpose<perm=[1,0,2]>(x)",
     "Reshape"},
    {"already the shortest", "float[n,8] x",
     "<int64[3] a = {0, 2, 4}>  r = Reshape(x, a)  y = Transpose<perm=[0,2,1]>(r)", kUnchanged,
     "no-shorter"},
    {"a Reshape that cuts across the transposed axes", "float[2,3] x",
     "<int64[2] a = {2, 3}>  t = Transpose(x)  r = Reshape(t, a)  y = Transpose(r)",
     kUnchanged, "no-shorter"},
  });
}

TEST_CASE("merge-reshapes", "[layout]") {
  check_examples("merge-reshapes", {
    {"a target without zeros", "float[n,4,6] x",
     "<int64[2] b = {-1, 3}>  t = Flatten(x)  y = Reshape(t, b)", "Reshape"},
    {"a target that copies a size", "float[n,4,6] x",
     "<int64[3] b = {0, 2, 3}>  t = Flatten<axis=2>(x)  y = Reshape(t, b)", kUnchanged,
     "copies-a-dim"},
    {"a computed target", "float[n,4,6] x, float[n,24] z",
     "t = Flatten<axis=2>(x)  s = Shape(z)  y = Reshape(t, s)", kUnchanged, "target-unknown"},
    {"a computed target whose zeros are sizes", "float[n,4,6] x, float[n,24] z",
     "t = Flatten<axis=2>(x)  s = Shape(z)  y = Reshape<allowzero=1>(t, s)", "Shape Reshape"},
  });
}

TEST_CASE("merge-transposes", "[layout]") {
  check_examples("merge-transposes", {
    {"composed in order", "float[2,3,4] x",
     "t = Transpose<perm=[1,2,0]>(x)  y = Transpose<perm=[1,0,2]>(t)", "Transpose"},
    {"cancelling", "float[2,3,4] x", "t = Transpose(x)  u = Transpose(t)  y = Relu(u)", "Relu"},
    {"an unknown rank", "float[n,3] x", "s = Squeeze(x)  t = Transpose(s)  y = Transpose(t)",
     kUnchanged, "rank-unknown"},
  });
}

TEST_CASE("drop-reshapes-around", "[layout]") {
  const std::string flat = "<int64[2] a = {6, 4}, int64[3] b = {2, 3, 4}>  r = Reshape(x, a)  ";
  check_examples("drop-reshapes-around", {
    {"an activation", "float[2,3,4] x", flat + "t = Tanh(r)  y = Reshape(t, b)", "Tanh"},
    {"a Softmax of the same rows", "float[2,3,4] x", flat + "t = Softmax(r)  y = Reshape(t, b)",
     "Softmax"},
    {"a Softmax of other rows", "float[2,3,4] x",
     flat + "t = Softmax<axis=0>(r)  y = Reshape(t, b)", kUnchanged, "other-rows"},
    {"another shape after it", "float[2,3,4] x", flat + "t = Tanh(r)  y = Reshape(t, m1)",
     kUnchanged, "not-restored"},
    {"a second reader", "float[2,3,4] x",
     flat + "t = Tanh(r)  u = Reshape(t, b)  v = ReduceSum(t)  y = Add(u, v)", kUnchanged,
     "shared"},
  });
}

TEST_CASE("unflatten-linear", "[layout]") {
  const char* inputs = "float[2,3,4] x, float[4,4] w_w, float[4] w_b, float[6,4] w_rows";
  const std::string flat = "<int64[2] a = {6, 4}, int64[3] b = {2, 3, 4}>  r = Reshape(x, a)  ";
  check_examples("unflatten-linear", {
    {"Gemm", inputs, flat + "g = Gemm<transB=1>(r, w_w, w_b)  y = Reshape(g, b)", "MatMul Add"},
    {"MatMul and Add", inputs, flat + "m = MatMul(r, w_w)  g = Add(m, w_b)  y = Reshape(g, b)",
     "MatMul Add"},
    {"a scale", inputs, flat + "g = Gemm<alpha=2.0>(r, w_w)  y = Reshape(g, b)", kUnchanged,
     "not-plain"},
    {"a bias for each row", inputs, flat + "g = Gemm(r, w_w, w_rows)  y = Reshape(g, b)",
     kUnchanged, "bias-per-row"},
    {"other rows on both sides", "float[3,8] x, float[4,4] w_w",
     flat + "g = MatMul(r, w_w)  y = Reshape(g, m1)", kUnchanged, "rows-regrouped"},
    {"a second reader", inputs,
     flat + "g = MatMul(r, w_w)  u = Reshape(g, b)  v = ReduceSum(g)  y = Add(u, v)", kUnchanged,
     "shared"},
  });
}

TEST_CASE("unflatten-batch", "[layout]") {
  const char* inputs = "float[2,3,4,4] x, float[2,3,4,4] z, float[6,4,4] u, float[1,4,4] v";
  const std::string flat = R"(<int64[3] a = {6, 4, 4}, int64[4] b = {2, 3, 4, 4}>
                              p = Reshape(x, a)  q = Reshape(z, a)  )";
  check_examples("unflatten-batch", {
    {"both operands", inputs, flat + "m = MatMul(p, q)  y = Reshape(m, b)", "MatMul"},
    {"neither operand", inputs, flat + "m = MatMul(u, u)  y = Reshape(m, b)", kUnchanged,
     "no-shorter"},
    {"a broadcast", inputs, flat + "m = MatMul(p, v)  y = Reshape(m, b)", kUnchanged, "broadcasts"},
    {"other matrices", inputs, flat + "m = MatMul(p, q)  y = Reshape(m, m1)", kUnchanged,
     "matrices-regrouped"},
    {"a second reader", inputs,
     flat + "m = MatMul(p, q)  r = Reshape(m, b)  s = ReduceSum(m)  y = Add(r, s)", kUnchanged,
     "shared"},
  });
}

TEST_CASE("cancel-transposes", "[layout]") {
  check_examples("cancel-transposes", {
    {"a gate and a bias", "float[n,3,4] x, float[3] w_",
     "t = Transpose<perm=[0,2,1]>(x)  b = Add(t, w_)  s = Sigmoid(b)  m = Mul(b, s)  "
     "y = Transpose<perm=[0,2,1]>(m)", "Add Sigmoid Mul"},
    {"Softmax and Concat", "float[n,3,4] x",
     "t = Transpose<perm=[1,2,0]>(x)  s = Softmax<axis=0>(t)  c = Concat<axis=1>(s, t)  "
     "y = Transpose<perm=[2,0,1]>(c)", "Softmax Concat"},
    {"permutations that merge", "float[n,3,4] x",
     "t = Transpose<perm=[1,2,0]>(x)  r = Relu(t)  y = Transpose<perm=[1,2,0]>(r)",
     "Transpose Relu"},
    {"two for one", "float[n,3] x, float[3,n] z",
     "t = Transpose(x)  a = Add(t, z)  y = Transpose(a)", "Transpose Add"},
    {"two for two", "float[n,3] x, float[3,n] z, bool[3,n] c",
     "t = Transpose(x)  a = Where(c, t, z)  y = Transpose(a)", kUnchanged, "no-gain"},
    {"an operand of lower rank", "float[n,3] x, float[n] z",
     "t = Transpose(x)  a = Add(t, z)  y = Transpose(a)", kUnchanged, "ranks-differ"},
    {"Softmax before opset 13", "float[n,3,4] x",
     "t = Transpose<perm=[0,2,1]>(x)  s = Softmax<axis=2>(t)  y = Transpose<perm=[0,2,1]>(s)",
     kUnchanged, "old-softmax", 11},
  });
}

TEST_CASE("share-transpose", "[layout]") {
  check_examples("share-transpose", {
    {"equal permutations", "float[n,3] x, float[n,3] z",
     "a = Transpose(x)  b = Transpose(z)  y = Sub(a, b)", "Sub Transpose"},
    {"different ones", "float[3,3,3] x",
     "a = Transpose(x)  b = Transpose<perm=[1,0,2]>(x)  y = Sub(a, b)", kUnchanged, "other-order"},
  });
}

TEST_CASE("keepdims", "[layout]") {
  check_examples("keepdims", {
    {"Unsqueeze after a reduction", "float[n,3] x",
     "r = ReduceSum<keepdims=0>(x, i1)  y = Unsqueeze(r, i1)", "ReduceSum"},
    {"Squeeze after one", "float[n,3] x",
     "r = ReduceMax(x, i1)  y = Squeeze(r, i1)", "ReduceMax"},
    {"Unsqueeze after a Gather", "float[n,3] x",
     "r = Gather<axis=1>(x, at2)  y = Unsqueeze(r, i1)", "Gather"},
    {"another axis", "float[n,3] x",
     "r = ReduceSum<keepdims=0>(x, i1)  y = Unsqueeze(r, i0)", kUnchanged, "other-axis"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
