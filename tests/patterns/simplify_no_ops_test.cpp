#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

TEST_CASE("no-op", "[simplify]") {
  // clang-format off
  check_examples("no-op", {
    {"Pad by nothing", "float[n,4] x",
     "<int64[4] p = {0,0,0,0}> y = Pad(x, p)", "Identity"},
    {"Pad that shifts", "float[n,4] x",
     "<int64[4] p = {0,1,0,-1}> y = Pad(x, p)", kUnchanged},
    {"Slice of everything", "float[n,4] x",
     "y = Slice(x, i0, imax, i0)", "Identity"},
    {"Slice that reverses", "float[n,4] x",
     "<int64[1] low = {-9}> y = Slice(x, m1, low, i1, m1)", kUnchanged},
    {"Slice that may cut a dynamic axis", "float[n,4] x",
     "y = Slice(x, i0, i2, i0)", kUnchanged},
    {"Gather of every position", "float[n,3] x",
     "<int64[3] k = {0,1,2}> y = Gather<axis=1>(x, k)", "Identity"},
    {"Gather that permutes", "float[n,3] x",
     "<int64[3] k = {0,2,1}> y = Gather<axis=1>(x, k)", kUnchanged},
    {"Gather of a Range", "float[n,3] x",
     "s = Shape(x)  n = Gather(s, at0)  k = Range(at0, n, at1)  y = Gather(x, k)", "Identity"},
    {"ScatterND of every row", "float[2,3] x, float[2,3] u",
     "<int64[2,1] k = {0,1}> y = ScatterND(x, k, u)", "Identity"},
    {"ScatterND that adds", "float[2,3] x, float[2,3] u",
     "<int64[2,1] k = {0,1}> y = ScatterND<reduction=\"add\">(x, k, u)", kUnchanged},
    {"Tile by ones", "float[n,4] x",
     "<int64[2] r = {1,1}> y = Tile(x, r)", "Identity"},
    {"mean of one element", "float[n,1] x",
     "y = ReduceMean(x, i1)", "Identity"},
    {"one part", "float[n,4] x",
     "a = Concat<axis=0>(x)  b = Sum(a)  y = Split<num_outputs=1>(b)", "Identity"},
    {"pool of one pixel", "float[n,2,4,4] x",
     "y = MaxPool<kernel_shape=[1,1]>(x)", "Identity"},
    {"strided pool", "float[n,2,4,4] x",
     "y = MaxPool<kernel_shape=[1,1], strides=[2,2]>(x)", kUnchanged},
    {"Resize by 1", "float[1,1,4,4] x",
     "<float[4] s = {1,1,1,1}> y = Resize(x, \"\", s)", "Identity"},
    {"Resize that keeps the shape but moves samples", "float[1,1,4,4] x",
     "<float[4] s = {1,1,1.2,1.2}> y = Resize<mode=\"linear\">(x, \"\", s)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("dropout", "[simplify]") {
  // clang-format off
  check_examples("dropout", {
    {"inference", "float[n] x",
     "y, mask = Dropout(x, half)", "Identity"},
    {.what = "training", .inputs = "float[n] x",
     .body = "<bool on = {1}> y = Dropout(x, half, on)", .ops = kUnchanged, .declined = "training",
     .execute = false},
    {"its mask is read", "float[n] x",
     "d, mask = Dropout(x)  y = Where(mask, d, one)", kUnchanged, "mask-used"},
  });
  // clang-format on
}

TEST_CASE("unused-outputs", "[simplify]") {
  // clang-format off
  check_examples("unused-outputs", {
    {"indices of a pool", "float[n,2,4] x",
     "y, k = MaxPool<kernel_shape=[2]>(x)", "MaxPool"},
    {"indices that are read", "float[n,2,4] x",
     "p, k = MaxPool<kernel_shape=[2]>(x)  y = Cast<to=1>(k)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("zero-bias", "[simplify]") {
  // clang-format off
  check_examples("zero-bias", {
    {"Gemm", "float[n,2] x, float[2,2] w_",
     "y = Gemm(x, w_, zero)", "Gemm"},
    {"Gemm needs one before opset 11", "float[n,2] x, float[2,2] w_",
     "y = Gemm(x, w_, zero)", kUnchanged, "", 9},
  });
  // clang-format on
}

TEST_CASE("no-op-cast", "[simplify]") {
  // clang-format off
  check_examples("no-op-cast", {
    {"same type", "float[n] x",
     "a = Cast<to=1>(x)  y = CastLike(a, one)", "Identity"},
    {"other type", "int32[n] x",
     "y = Cast<to=1>(x)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("cast-like", "[simplify]") {
  // clang-format off
  check_examples("cast-like", {
    {"known type", "int32[n] x, float[m] z",
     "y = CastLike(x, z)", "Cast"},
  });
  // clang-format on
}

TEST_CASE("merge-casts", "[simplify]") {
  // clang-format off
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
  // clang-format on
}

TEST_CASE("neutral-operand", "[simplify]") {
  // clang-format off
  check_examples("neutral-operand", {
    {"every operator", "float[n,2] x",
     "<float[2] ones = {1,1}> a = Add(zero, x)  b = Sub(a, zero)  c = Mul(ones, b)  "
     "d = Div(c, one)  y = Pow(d, one)", "Identity"},
    {.what = "booleans", .inputs = "bool[n] x",
     .body = "<bool yes = {1}, bool no = {0}> a = And(yes, x)  y = Or(a, no)", .ops = "Identity",
     .outputs = "bool[] y"},
    {"on the left of Sub and Div", "float[n] x",
     "a = Sub(zero, x)  y = Div(one, a)", kUnchanged},
    {"the constant widens", "float[n,1] x",
     "<float[2] ones = {1,1}> y = Mul(x, ones)", kUnchanged, "broadcasts"},
    {"the scale of a norm", "float[n,2] x, float[n,1] v",
     "<float[2] ones = {1,1}> a = Abs(v)  r = Sqrt(a)  d = Div(x, r)  y = Mul(d, ones)",
     kUnchanged, "part-of-norm"},
  });
  // clang-format on
}

TEST_CASE("merge-scales", "[simplify]") {
  // clang-format off
  check_examples("merge-scales", {
    {"Mul and Div", "float[n] x",
     "a = Mul(three, x)  y = Div(a, two)", "Mul"},
    {"that cancel", "float[n] x",
     "a = Mul(x, two)  y = Mul(a, half)", "Identity"},
    {"across a Transpose", "float[n,3] x",
     "a = Mul(x, three)  t = Transpose(a)  y = Mul(t, half)", "Mul Transpose"},
    {"the first result is read twice", "float[n] x",
     "a = Mul(x, three)  b = Mul(a, half)  y = Add(a, b)", kUnchanged},
    {.what = "integers", .inputs = "int64[n] x",
     .body = "a = Div(x, at2)  y = Mul(a, at2)", .ops = kUnchanged, .outputs = "int64[] y"},
    {"the product overflows", "float[n] x",
     "<float big = {1e30}> a = Mul(x, big)  y = Mul(a, big)", kUnchanged, "out-of-range"},
    {"the result is rounded", "float[n] x",
     "a = Div(x, three)  b = Mul(a, six)  c = Abs(b)  y = Floor(c)", kUnchanged, "feeds-rounding"},
  });
  // clang-format on
}

TEST_CASE("merge-offsets", "[simplify]") {
  // clang-format off
  check_examples("merge-offsets", {
    {"a vector and a number", "float[n,3] x, float[3] w_",
     "a = Add(w_, x)  y = Sub(a, three)", "Add"},
    {"a row and a column", "float[3,3] x, float[3] w_, float[3,1] w_2",
     "a = Add(x, w_)  y = Add(a, w_2)", kUnchanged},
    {"rounding by a large offset", "float[n] x",
     "<float big = {12582912}> a = Add(x, big)  y = Sub(a, big)", kUnchanged, "large-offset"},
    {"the result is rounded", "float[n] x",
     "a = Add(x, eps)  b = Add(a, half)  y = Floor(b)", kUnchanged, "feeds-rounding"},
  });
  // clang-format on
}

TEST_CASE("absorb-negation", "[simplify]") {
  // clang-format off
  check_examples("absorb-negation", {
    {"Add", "float[n] x, float[n] z",
     "m = Neg(x)  y = Add(m, z)", "Sub"},
    {"Sub", "float[n] x, float[n] z",
     "m = Neg(z)  y = Sub(x, m)", "Add"},
    {"on the left of Sub", "float[n] x, float[n] z",
     "m = Neg(x)  y = Sub(m, z)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("repeated-operator", "[simplify]") {
  // clang-format off
  check_examples("repeated-operator", {
    {"Neg", "float[n] x",
     "a = Neg(x)  y = Neg(a)", "Identity"},
    {"Abs", "float[n] x",
     "a = Abs(x)  y = Abs(a)", "Abs"},
    {"different operators", "float[n] x",
     "a = Abs(x)  y = Neg(a)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("merge-clips", "[simplify]") {
  // clang-format off
  check_examples("merge-clips", {
    {"Relu and Min", "float[n,8] x",
     "a = Relu(x)  y = Min(half, a)", "Clip"},
    {"before opset 11", "float[n,8] x",
     "a = Max(x, eps)  y = Min(a, half)", "Clip", "", 9},
    {"ranges that do not meet", "float[n,8] x",
     "a = Clip(x, zero, half)  y = Clip(a, one, two)", "Clip"},
    {"one side only", "float[n,8] x",
     "a = Relu(x)  y = Max(a, half)", "Max"},
    {"a limit for each column", "float[n,8] x, float[8] w_",
     "a = Relu(x)  y = Min(a, w_)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("no-op-where", "[simplify]") {
  // clang-format off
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
  // clang-format on
}

TEST_CASE("where-not", "[simplify]") {
  // clang-format off
  check_examples("where-not", {
    {"swaps", "bool[n] c, float[n] x",
     "k = Not(c)  y = Where(k, x, one)", "Where"},
  });
  // clang-format on
}

TEST_CASE("invert-comparison", "[simplify]") {
  // clang-format off
  check_examples("invert-comparison", {
    {.what = "integers", .inputs = "int64[n,8] x",
     .body = "k = Less(x, at1)  y = Not(k)", .ops = "GreaterOrEqual", .outputs = "bool[] y"},
    {.what = "floats", .inputs = "float[n] x",
     .body = "k = Less(x, one)  y = Not(k)", .ops = kUnchanged, .declined = "may-be-nan",
     .outputs = "bool[] y"},
  });
  // clang-format on
}

TEST_CASE("boolean-test", "[simplify]") {
  // clang-format off
  check_examples("boolean-test", {
    {.what = "with false", .inputs = "bool[n] x",
     .body = "<bool no = {0}> y = Equal(no, x)", .ops = "Not", .outputs = "bool[] y"},
    {.what = "that widens", .inputs = "bool[n,1] x",
     .body = "<bool[2] yes = {1,1}> y = Equal(x, yes)", .ops = kUnchanged, .outputs = "bool[] y"},
  });
  // clang-format on
}

}  // namespace
}  // namespace onnx_opt::testing
