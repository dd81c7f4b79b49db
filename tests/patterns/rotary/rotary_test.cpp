#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kRule = "rotary-embedding";
constexpr const char* kInputs = "float[n,2,s,8] x, float[s,4] angles";

const std::string kHalves = "a = Slice(x, i0, i4, m1)  b = Slice(x, i4, i8, m1)  ";
const std::string kNeighbours = "a = Slice(x, i0, i8, m1, i2)  b = Slice(x, i1, i8, m1, i2)  ";
const std::string kTables = "cos = Cos(angles)  sin = Sin(angles)  ";
const std::string kDoubled = "d = Concat<axis=-1>(angles, angles)  cos = Cos(d)  sin = Sin(d)  ";
const std::string kTurn = "nb = Neg(b)  turned = Concat<axis=-1>(nb, a)  ";
const std::string kSum = "p = Mul(x, cos)  q = Mul(sin, turned)  y = Add(p, q)";
const std::string kParts = R"(ac = Mul(a, cos)  bs = Mul(b, sin)  first = Sub(ac, bs)
                              bc = Mul(b, cos)  as = Mul(a, sin)  second = Add(as, bc)  )";
const std::string kRotateHalf = kDoubled + kHalves + kTurn + kSum;

std::string stacked(const char* first, const char* second, const char* result) {
  return text(R"(u = Unsqueeze({}, m1)  v = Unsqueeze({}, m1)  w = Concat<axis=-1>(u, v)
                 {} = Reshape(w, flat)  )",
              first, second, result);
}

// clang-format off
TEST_CASE("rotary-embedding knows each spelling", "[rotary]") {
  const std::string flat = "<int64[4] flat = {0, 0, 0, 8}, int64[8] twice = {0,0,1,1,2,2,3,3}>";
  check_examples(kRule, {
    {"rotate-half", kInputs, kRotateHalf, "Cos Sin RotaryEmbedding"},
    {"turned the other way", kInputs,
     kDoubled + kHalves + "na = Neg(a)  turned = Concat<axis=-1>(b, na)  " + kSum,
     "Cos Sin Neg RotaryEmbedding"},
    {"halves computed apart", kInputs,
     kTables + kHalves + kParts + "y = Concat<axis=3>(first, second)", "Cos Sin RotaryEmbedding"},
    {"neighbours computed apart", kInputs,
     flat + kTables + kNeighbours + kParts + stacked("first", "second", "y"),
     "Cos Sin RotaryEmbedding Reshape Reshape"},
    {"every two turned", kInputs,
     flat + "d = Gather<axis=1>(angles, twice)  cos = Cos(d)  sin = Sin(d)  " + kNeighbours +
     "nb = Neg(b)  " + stacked("nb", "a", "turned") + kSum, "Gather Gather Cos Sin RotaryEmbedding"},
    {"a table for each axis of an image", "float[n,2,s,8] x, float[s,1] row, float[s,3] column",
     "<int64[4] flat = {0, 0, 0, 8}, int64[6] twice = {0,0,1,1,2,2}>"
     "r = Concat<axis=1>(row, row)  c = Gather<axis=1>(column, twice)  d = Concat<axis=1>(r, c)  "
     "cos = Cos(d)  sin = Sin(d)  " + kNeighbours + "nb = Neg(b)  " + stacked("nb", "a", "turned") + kSum,
     "Gather Gather Concat Concat Cos Sin RotaryEmbedding"},
    {"a part of the features", "float[n,2,s,12] x, float[s,4] angles",
     kTables + kHalves + kParts +
     "rest = Slice(x, i8, imax, m1)  y = Concat<axis=3>(first, second, rest)",
     "Cos Sin RotaryEmbedding"},
    {"positions before heads", "float[n,s,2,8] x, float[s,1,4] angles", kRotateHalf,
     "Cos Sin Reshape Squeeze Squeeze RotaryEmbedding Reshape"},
    {.what = "the standard operator", .inputs = "float[3,2,5,8] x, float[3,1,5,4] angles",
     .body = kRotateHalf, .ops = "Cos Sin Squeeze Squeeze RotaryEmbedding", .opset = 23,
     .target = Target::Onnx},
  });
}

TEST_CASE("rotary-embedding knows a matrix for each pair, if it is a rotation", "[rotary]") {
  const auto applied = [](const char* entries) {
    const std::string body = text(R"(<int64[4] square = {{0, 0, 2, 2}}, int64[6] pairs = {{0, 0, 0, 4, 1, 2}}>
        t = Unsqueeze(angles, m1)  c = Cos(t)  sine = Sin(t)  neg = Neg(sine)
        four = Concat<axis=-1>({})  m = Reshape(four, square)  z = Reshape(x, pairs)
        first = Gather<axis=-1>(m, at0)  a = Gather<axis=-1>(z, at0)  p = Mul(first, a)
        second = Gather<axis=-1>(m, at1)  b = Gather<axis=-1>(z, at1)  q = Mul(b, second)
        y = Add(p, q))", entries);
    return rewrite(kRule, graph_text({.inputs = kInputs, .body = body})).applied(kRule);
  };
  CHECK(applied("c, neg, sine, c") == 1);
  CHECK(applied("c, sine, sine, c") == 0);
  CHECK(applied("c, neg, sine, t") == 0);
}

TEST_CASE("rotary-embedding takes angles that differ along the batch", "[rotary]") {
  const Example example{.inputs = "float[n,2,s,8] x, float[n,1,s,4] angles", .body = kRotateHalf};
  CHECK(rewrite(kRule, graph_text(example)).applied(kRule) == 1);
}

TEST_CASE("rotary-embedding declines", "[rotary]") {
  check_examples(kRule, {
    {"halves that are not swapped", kInputs,
     kDoubled + kHalves + "na = Neg(a)  turned = Concat<axis=-1>(na, b)  " + kSum, kUnchanged, "not-a-rotation"},
    {"halves that are regrouped before they are joined", kInputs,
     "<int64[4] quarters = {0, 0, -1, 2}, int64[4] flat = {0, 0, -1, 8}>" + kDoubled + kHalves +
     "nb = Neg(b)  u = Reshape(nb, quarters)  v = Reshape(a, quarters)  w = Concat<axis=-1>(u, v)  "
     "turned = Reshape(w, flat)  " + kSum, kUnchanged, "not-a-rotation"},
    {"tables from outside", "float[n,2,s,8] x, float[s,8] cos, float[s,8] sin",
     kHalves + kTurn + kSum, kUnchanged, "tables-unproved"},
    {"constant tables whose halves differ", "float[n,2,3,8] x, float[3,8] w_t",
     "cos = Cos(w_t)  sin = Sin(w_t)  " + kHalves + kTurn + kSum, kUnchanged, "tables-unproved"},
    {"angles for each head", "float[3,2,5,8] x, float[3,2,5,4] angles", kRotateHalf, kUnchanged,
     "angles-per-head"},
    {"five axes", "float[n,2,2,s,8] x, float[s,4] angles", kRotateHalf, kUnchanged,
     "too-many-axes"},
    {.what = "float64", .inputs = "double[n,2,s,8] x, double[s,4] angles", .body = kRotateHalf,
     .ops = kUnchanged, .declined = "element-type", .outputs = "double[] y"},
    {.what = "portable before opset 23", .inputs = kInputs, .body = kRotateHalf, .ops = kUnchanged,
     .declined = "needs-opset-23", .target = Target::Onnx},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
