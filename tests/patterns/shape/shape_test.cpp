#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "ir/operands.hpp"
#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("known-sizes", "[shape]") {
  check_examples("known-sizes", {
    {"a fixed axis of a dynamic tensor", "float[n,4] x",
     "s = Shape(x)  d = Gather(s, at1)  f = Cast<to=1>(d)  r = Sqrt(f)  y = Div(x, r)", "Div"},
    {"a size that is never -1", "float[n] x",
     "s = Shape(x)  e = Equal(s, m1)  y = Where(e, zero, x)", "Where"},
    {"a dynamic axis", "float[n,4] x",
     "s = Shape(x)  d = Gather(s, at0)  f = Cast<to=1>(d)  y = Div(x, f)", kUnchanged, "varies"},
  });
}

TEST_CASE("rebuild-sizes", "[shape]") {
  check_examples("rebuild-sizes", {
    {"a shape taken apart and joined again", "float[n,m] x",
     "r = Relu(x)  s = Shape(r)  a = Gather(s, at0)  b = Gather(s, at1)  c = Unsqueeze(a, i0)"
     "d = Unsqueeze(b, i0)  t = Concat<axis=0>(c, d)  y = ConstantOfShape(t)",
     "Shape ConstantOfShape", "no-cheaper"},
    {"the test for -1 before an Expand", "float[n,m] x",
     "s = Shape(x)  e = Equal(s, m1)  t = Where(e, i1, s)  y = Expand(one, t)", "Shape Expand",
     "no-cheaper"},
    {"a sum of two inputs' axes", "float[n] x, float[m] z",
     "c = Concat<axis=0>(x, z)  s = Shape(c)  y = ConstantOfShape(s)",
     "Shape Shape Add ConstantOfShape", "no-cheaper"},
    {"before Shape took a range", "float[n,m] x",
     "r = Transpose(x)  s = Shape(r)  t = Slice(s, i0, i1)  y = ConstantOfShape(t)",
     "Shape Gather ConstantOfShape", "no-cheaper", 13},
    {"a size that depends on data", "float[n] x",
     "f = NonZero(x)  s = Shape(f)  y = ConstantOfShape(s)", kUnchanged, "no-cheaper"},
    {"a Shape that is cheaper than the arithmetic", "float[n,2,h] x, float[4,2,2] w_c",
     "c = Conv(x, w_c)  s = Shape(c)  f = ConstantOfShape(s)  y = Add(c, f)",
     kUnchanged, "no-cheaper"},
  });
}

TEST_CASE("reshape-target", "[shape]") {
  check_examples("reshape-target", {
    {"to the shape it has", "float[n,m] x",
     "r = Relu(x)  s = Shape(x)  y = Reshape(r, s)", "Relu"},
    {"axes that stay", "float[n,m,4] x",
     "s = Shape<end=2>(x)  t = Concat<axis=0>(s, i2, m1)  y = Reshape(x, t)", "Reshape"},
    {"one size left to infer", "float[n,m,4] x",
     "s = Shape<end=2>(x)  p = ReduceProd(s)  t = Concat<axis=0>(p, i4)  y = Reshape(x, t)", "Reshape"},
    {"two sizes that move", "float[n,m] x, float[k,l] z",
     "s = Shape(z)  y = Reshape<allowzero=1>(x, s)", kUnchanged, "no-cheaper", 18, "float[] y",
     Target::Onnx, 1 << 20, false},
    {"a target from data", "float[n,m] x, int64[2] t", "y = Reshape(x, t)", kUnchanged,
     "target-unknown", 18, "float[] y", Target::Onnx, 1 << 20, false},
  });
}

TEST_CASE("expand-target", "[shape]") {
  check_examples("expand-target", {
    {"to the shape it has", "float[n,m] x",
     "r = Relu(x)  s = Shape(x)  y = Expand(r, s)", "Relu"},
    {"repeated heads", "float[n,1,m] x",
     "a = Shape<end=1>(x)  b = Shape<start=2>(x)  t = Concat<axis=0>(a, i2, b)  y = Expand(x, t)",
     "Expand"},
    {"to a dynamic size", "float[n,1] x, float[m] z", "s = Shape(z)  y = Expand(x, s)",
     kUnchanged, "no-cheaper"},
    {"a mask that a fused operator does not broadcast", "float[n,m,4] x, float[n,1,m,m] mask",
     "s = Shape<start=1, end=2>(x)  e = Expand(mask, s)"
     "y = com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x, , , e)", kUnchanged, "no-cheaper"},
    {"a target from data", "float[n,m] x, int64[2] t", "y = Expand(x, t)", kUnchanged,
     "target-unknown", 18, "float[] y", Target::Onnx, 1 << 20, false},
  });
}

TEST_CASE("slice-bounds", "[shape]") {
  check_examples("slice-bounds", {
    {"the whole axis", "float[n] x", "r = Relu(x)  s = Shape(x)  y = Slice(r, i0, s)", "Relu"},
    {"to the end", "float[n] x", "s = Shape(x)  y = Slice(x, i1, s)", "Slice"},
    {"the last two", "float[n] x, float[2] z",
     "c = Concat<axis=0>(x, z)  s = Shape(x)  y = Slice(c, s, imax)", "Concat Slice"},
    {"a bound that may be negative", "float[n] x",
     "s = Shape(x)  b = Sub(s, i2)  y = Slice(x, b, imax)", kUnchanged, "bounds-move"},
    {"another tensor's size", "float[n] x, float[m] z",
     "s = Shape(z)  y = Slice(x, i0, s)", kUnchanged, "bounds-move"},
  });
}
// clang-format on

TEST_CASE("a Reshape gets no -1 while another size may be 0", "[shape]") {
  const Rewritten result = rewrite("reshape-target", R"(
    g (float[n,m,4] x) => (float[] y) <int64[1] four = {4}> {
      n = Shape<end=1>(x)  m = Shape<start=1, end=2>(x)  p = Mul(m, four)
      t = Concat<axis=0>(n, p)
      y = Reshape<allowzero=1>(x, t)
    })",
                                   {.sizes = {{{"n", 0}}, {{"m", 0}}, {}}});
  CHECK_FALSE(known_ints(result.node("Reshape").input(1)));
}

TEST_CASE("a Reshape with one computed size copies no axis that may be empty", "[shape]") {
  const Rewritten result = rewrite("reshape-target", R"(
    g (float[4,n,k] x) => (float[] y) <int64[3] order = {1, 0, 2}> {
      r = Relu(x)  s = Shape(r)  t = Gather(s, order)
      y = Reshape<allowzero=1>(r, t)
    })");
  CHECK(std::ranges::count(result.node("Reshape").input(1)->elements.value(), 0) == 0);
}

TEST_CASE("sizes are not read from a mask that only broadcasts", "[shape]") {
  const Rewritten result = rewrite("rebuild-sizes", R"(
    g (float[1,m,m] mask, float[1,m,4] x) => (float[] y) {
      k = Transpose<perm=[0,2,1]>(x)  scores = MatMul(x, k)  masked = Add(scores, mask)
      s = Shape(scores)  zeros = ConstantOfShape(s)
      y = Concat<axis=0>(masked, zeros)
    })");
  CHECK(result.model.graph().inputs()[0].value->only_reader());
  CHECK(result.node("Shape").input(0)->name == "x");
}

TEST_CASE("no Shape reads what lies between the products of attention", "[shape]") {
  const Rewritten result = rewrite("rebuild-sizes", R"(
    g (float[n,m,4] x, float[n,1,m] mask) => (float[] y) {
      k = Transpose<perm=[0,2,1]>(x)
      scores = MatMul(x, k)
      s = Shape(scores)
      e = Expand(mask, s)
      masked = Add(scores, e)
      y = Softmax(masked)
    })");
  CHECK(result.node("MatMul").output()->only_reader());
}

}  // namespace
}  // namespace onnx_opt::testing
