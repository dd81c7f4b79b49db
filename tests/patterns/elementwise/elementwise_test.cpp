#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("implicit-broadcast", "[elementwise]") {
  check_examples("implicit-broadcast", {
    {"Expand", "float[n,4] x, float[4] z",
     "s = Shape(x)  e = Expand(z, s)  y = Add(x, e)", "Add"},
    {"ConstantOfShape", "float[n,4] x",
     "s = Shape(x)  e = ConstantOfShape<value=float[1] {3}>(s)  y = Mul(x, e)", "Mul"},
    {"leading axes", "float[n,4] x, float[4] z",
     "e = Unsqueeze(z, i0)  y = Sub(e, x)", "Sub"},
    {"batch of a MatMul", "float[3,2,4] x, float[1,4,2] z",
     "<int64[3] s = {3,4,2}> e = Expand(z, s)  y = MatMul(x, e)", "MatMul"},
    {"rows of a MatMul", "float[2,4] x, float[1,2] z",
     "<int64[2] s = {4,2}> e = Expand(z, s)  y = MatMul(x, e)", kUnchanged, "matmul-cannot"},
    {"an Expand to a batch that may be empty", "float[n,3,4] x, float[1,4,2] z",
     "b = Shape<end=1>(x)  s = Concat<axis=0>(b, i4, i2)  e = Expand(z, s)  y = MatMul(x, e)",
     kUnchanged, "matmul-cannot"},
    {"an Expand that sets the shape", "float[n,1] x, float[1] z",
     "e = Expand(z, i4)  y = Add(x, e)", kUnchanged, "sets-shape"},
    {"a trailing axis", "float[4,4] x, float[4] z",
     "e = Unsqueeze(z, i1)  y = Add(x, e)", kUnchanged, "inner-axis"},
  });
}

TEST_CASE("expand-last", "[elementwise]") {
  check_examples("expand-last", {
    {"Expand", "int64[n,1] x",
     "e = Expand(x, i4)  f = Cast<to=1>(e)  y = Sub(one, f)", "Cast Sub Expand"},
    {"ConstantOfShape", "float[n,4] x",
     "s = Shape(x)  e = ConstantOfShape(s)  y = Add(e, two)", "Shape Expand"},
    {"another operand is computed", "float[n,1] x, float[n,1] z",
     "e = Expand(x, i4)  y = Add(e, z)", kUnchanged, "other-operand"},
  });
}

TEST_CASE("no-op-cast", "[elementwise]") {
  check_examples("no-op-cast", {
    {"same type", "float[n] x",
     "a = Cast<to=1>(x)  y = CastLike(a, one)", "Identity"},
    {"other type", "int32[n] x",
     "y = Cast<to=1>(x)", kUnchanged, "converts"},
  });
}

TEST_CASE("cast-like", "[elementwise]") {
  check_examples("cast-like", {
    {"known type", "int32[n] x, float[m] z",
     "y = CastLike(x, z)", "Cast"},
  });
}

TEST_CASE("merge-casts", "[elementwise]") {
  check_examples("merge-casts", {
    {"through a wider float", "float[n] x",
     "d = Cast<to=11>(x)  y = Cast<to=1>(d)", "Identity"},
    {"from bool", "bool[n] x",
     "i = Cast<to=7>(x)  y = Cast<to=1>(i)", "Cast"},
    {.what = "only zero matters", .inputs = "int64[n] x",
     .body = "f = Cast<to=1>(x)  y = Cast<to=9>(f)", .ops = "Cast", .outputs = "bool[] y"},
    {"through float16", "float[n] x",
     "h = Cast<to=10>(x)  y = Cast<to=1>(h)", kUnchanged, "lossy"},
    {"through an unsigned type", "int8[n] x",
     "u = Cast<to=4>(x)  y = Cast<to=1>(u)", kUnchanged, "lossy"},
    {.what = "int32 through float32", .inputs = "int32[n] x",
     .body = "f = Cast<to=1>(x)  y = Cast<to=6>(f)", .ops = kUnchanged, .declined = "lossy",
     .outputs = "int32[] y"},
  });
}

TEST_CASE("neutral-operand", "[elementwise]") {
  check_examples("neutral-operand", {
    {"every operator", "float[n,2] x",
     "<float[2] ones = {1,1}> a = Add(zero, x)  b = Sub(a, zero)  c = Mul(ones, b)  "
     "d = Div(c, one)  y = Pow(d, one)", "Identity"},
    {.what = "booleans", .inputs = "bool[n] x",
     .body = "<bool yes = {1}, bool no = {0}> a = And(yes, x)  y = Or(a, no)", .ops = "Identity",
     .outputs = "bool[] y"},
    {"on the left of Sub and Div", "float[n] x",
     "a = Sub(zero, x)  y = Div(one, a)", kUnchanged, "on-the-left"},
    {"the constant widens", "float[n,1] x",
     "<float[2] ones = {1,1}> y = Mul(x, ones)", kUnchanged, "broadcasts"},
    {"the scale of a norm", "float[n,2] x, float[n,1] v",
     "<float[2] ones = {1,1}> a = Abs(v)  r = Sqrt(a)  d = Div(x, r)  y = Mul(d, ones)",
     kUnchanged, "part-of-norm"},
  });
}

TEST_CASE("merge-scales", "[elementwise]") {
  check_examples("merge-scales", {
    {"Mul and Div", "float[n] x",
     "a = Mul(three, x)  y = Div(a, two)", "Mul"},
    {"that cancel", "float[n] x",
     "a = Mul(x, two)  y = Mul(a, half)", "Identity"},
    {"across a Transpose", "float[n,3] x",
     "a = Mul(x, three)  t = Transpose(a)  y = Mul(t, half)", "Mul Transpose"},
    {"the first result is read twice", "float[n] x",
     "a = Mul(x, three)  b = Mul(a, half)  y = Add(a, b)", kUnchanged, "shared"},
    {.what = "integers", .inputs = "int64[n] x",
     .body = "a = Div(x, at2)  y = Mul(a, at2)", .ops = kUnchanged,
     .declined = "integers", .outputs = "int64[] y"},
    {"the product overflows", "float[n] x",
     "<float big = {1e30}> a = Mul(x, big)  y = Mul(a, big)", kUnchanged,
     "not-representable"},
    {"the result is rounded", "float[n] x",
     "a = Div(x, three)  b = Mul(a, six)  c = Abs(b)  y = Floor(c)", kUnchanged, "feeds-rounding"},
  });
}

TEST_CASE("merge-offsets", "[elementwise]") {
  check_examples("merge-offsets", {
    {"a vector and a number", "float[n,3] x, float[3] w_",
     "a = Add(w_, x)  y = Sub(a, three)", "Add"},
    {"a row and a column", "float[3,3] x, float[3] w_, float[3,1] w_2",
     "a = Add(x, w_)  y = Add(a, w_2)", kUnchanged, "sum-grows"},
    {"rounding by a large offset", "float[n] x",
     "<float big = {12582912}> a = Add(x, big)  y = Sub(a, big)", kUnchanged, "large-offset"},
    {"an epsilon", "float[n] x",
     "<float tiny = {1e-8}> a = Add(x, one)  y = Add(a, tiny)", kUnchanged, "small-offset"},
    {"the result is rounded", "float[n] x",
     "a = Add(x, eps)  b = Add(a, half)  y = Floor(b)", kUnchanged, "feeds-rounding"},
  });
}

TEST_CASE("absorb-negation", "[elementwise]") {
  check_examples("absorb-negation", {
    {"Add", "float[n] x, float[n] z",
     "m = Neg(x)  y = Add(m, z)", "Sub"},
    {"Sub", "float[n] x, float[n] z",
     "m = Neg(z)  y = Sub(x, m)", "Add"},
    {"on the left of Sub", "float[n] x, float[n] z",
     "m = Neg(x)  y = Sub(m, z)", kUnchanged, "on-the-left"},
  });
}

TEST_CASE("repeated-operator", "[elementwise]") {
  check_examples("repeated-operator", {
    {"Neg", "float[n] x",
     "a = Neg(x)  y = Neg(a)", "Identity"},
    {"Abs", "float[n] x",
     "a = Abs(x)  y = Abs(a)", "Abs"},
    {"different operators", "float[n] x",
     "a = Abs(x)  y = Neg(a)", kUnchanged, "other-operator"},
  });
}

TEST_CASE("merge-clips", "[elementwise]") {
  check_examples("merge-clips", {
    {"Relu and Min", "float[n,8] x",
     "a = Relu(x)  y = Min(half, a)", "Clip"},
    {"before opset 11", "float[n,8] x",
     "a = Max(x, eps)  y = Min(a, half)", "Clip", "", 9},
    {"ranges that do not meet", "float[n,8] x",
     "a = Clip(x, zero, half)  y = Clip(a, one, two)", "Clip"},
    {"one side only", "float[n,8] x",
     "a = Relu(x)  y = Max(a, half)", "Max"},
    {"a Clip with one limit", "float[n,8] x",
     "a = Relu(x)  y = Clip(a, half)", kUnchanged, "open-clip"},
    {"a limit for each column", "float[n,8] x, float[8] w_",
     "a = Relu(x)  y = Min(a, w_)", kUnchanged, "limit-varies"},
  });
}

TEST_CASE("no-op-where", "[elementwise]") {
  check_examples("no-op-where", {
    {"constant condition", "float[n] x, float[n] z",
     "<bool no = {0}> y = Where(no, x, z)", "Identity"},
    {"equal branches", "bool[n] c, float[n] x",
     "y = Where(c, x, x)", "Identity"},
    {.what = "true and false", .inputs = "bool[n] c",
     .body = "<bool yes = {1}, bool no = {0}> y = Where(c, yes, no)", .ops = "Identity",
     .outputs = "bool[] y"},
    {"the condition widens", "bool[n,3] c, float[n,1] x",
     "y = Where(c, x, x)", kUnchanged, "broadcasts"},
  });
}

TEST_CASE("where-not", "[elementwise]") {
  check_examples("where-not", {
    {"swaps", "bool[n] c, float[n] x",
     "k = Not(c)  y = Where(k, x, one)", "Where"},
  });
}

TEST_CASE("invert-comparison", "[elementwise]") {
  check_examples("invert-comparison", {
    {.what = "integers", .inputs = "int64[n,8] x",
     .body = "k = Less(x, at1)  y = Not(k)", .ops = "GreaterOrEqual", .outputs = "bool[] y"},
    {.what = "floats", .inputs = "float[n] x",
     .body = "k = Less(x, one)  y = Not(k)", .ops = kUnchanged, .declined = "may-be-nan",
     .outputs = "bool[] y"},
  });
}

TEST_CASE("boolean-test", "[elementwise]") {
  check_examples("boolean-test", {
    {.what = "with false", .inputs = "bool[n] x",
     .body = "<bool no = {0}> y = Equal(no, x)", .ops = "Not", .outputs = "bool[] y"},
    {.what = "that widens", .inputs = "bool[n,1] x",
     .body = "<bool[2] yes = {1,1}> y = Equal(x, yes)", .ops = kUnchanged,
     .declined = "broadcasts", .outputs = "bool[] y"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
