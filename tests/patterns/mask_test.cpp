#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// The positions of x[n,s,...]: `rows` is [n,1], `columns` is [s], and `both` is the shape [n,s].
const std::string kPositions = R"(
    shape = Shape(x)  n = Gather(shape, at0)  s = Gather(shape, at1)  both = Slice(shape, i0, i2)
    down = Range(at0, n, at1)  rows = Unsqueeze(down, i1)  columns = Range(at0, s, at1)  )";

/// Makes `tuples`, the [n,s,2] indices whose coordinates are `first` and `second`.
std::string tuples_of(const char* first, const char* second) {
  return text(R"(a = Expand({}, both)  b = Expand({}, both)  c = Unsqueeze(a, m1)
                 d = Unsqueeze(b, m1)  tuples = Concat<axis=-1>(c, d)  )",
              first, second);
}

/// The rule must remove every node of `full_op`.
void check_removes(const char* rule, const char* full_op, const char* inputs,
                   const std::string& body) {
  const Rewritten result = rewrite(rule, graph_text({.inputs = inputs, .body = body}));
  CHECK(result.applied(rule) > 0);
  CHECK(result.count(full_op) == 0);
}

// clang-format off
TEST_CASE("grid-gather", "[mask]") {
  const std::string gather = "y = GatherND(z, tuples)";
  check_removes("grid-gather", "GatherND", "float[n,s] x, float[9,9,2] z",
                kPositions + tuples_of("rows", "columns") + gather);
  check_removes("grid-gather", "GatherND", "float[n,s] x, float[9,9] z",
                kPositions + "later = Add(columns, at2)  " + tuples_of("at1", "later") + gather);
  check_removes("grid-gather", "Flatten", "float[n,s] x", kPositions +
                "f = Flatten<axis=2>(x)  r = Mul(rows, s)  i = Add(r, columns)  y = Gather(f, i)");
  check_examples("grid-gather", {
    {"transposed", "float[n,s] x, float[9,9] z", kPositions + tuples_of("columns", "rows") + gather,
     kUnchanged, "not-a-grid"},
    {"counted from the end", "float[n,s] x, float[9,9] z",
     kPositions + "back = Sub(columns, at2)  " + tuples_of("rows", "back") + gather, kUnchanged,
     "not-a-grid"},
    {"rows of another length", "float[n,s] x", kPositions +
     "f = Flatten<axis=2>(x)  r = Mul(rows, at2)  i = Add(r, columns)  y = Gather(f, i)",
     kUnchanged, "not-a-grid"},
  });
}

TEST_CASE("grid-scatter", "[mask]") {
  const std::string scatter = "y = ScatterND(z, tuples, x)";
  const std::string grid = kPositions + tuples_of("rows", "columns");
  check_removes("grid-scatter", "ScatterND|Concat", "float[n,s] x", grid + "z = Neg(x)  " + scatter);
  check_removes("grid-scatter", "ScatterND", "float[3,s] x, float[3,9] z", grid + scatter);
  check_examples("grid-scatter", {
    {"a corner", "float[n,s] x, float[9,9] z", grid + scatter, kUnchanged, "not-a-prefix"},
    {"a later start", "float[3,s] x, float[3,9] z",
     kPositions + "later = Add(columns, at2)  " + tuples_of("rows", "later") + scatter, kUnchanged,
     "not-a-prefix"},
    {"indices from outside", "float[1] x, float[4] z, int64[1,1] tuples", scatter, kUnchanged,
     "not-a-grid"},
  });
}

TEST_CASE("constant-mask", "[mask]") {
  check_removes("constant-mask", "GreaterOrEqual|And", "float[n,s] x, bool[s] keep", kPositions +
                "all = GreaterOrEqual(rows, at0)  m = And(all, keep)  y = Where(m, x, zero)");
  check_removes("constant-mask", "Less", "float[n,s] x",
                kPositions + "m = Less(columns, at0)  y = Where(m, x, zero)");
  check_examples("constant-mask", {
    {"a triangle", "float[n,s] x", kPositions + "m = Less(columns, rows)  y = Where(m, x, zero)",
     kUnchanged, "varies"},
  });
}

TEST_CASE("causal-mask", "[mask]") {
  for (const char* comparison : {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    check_removes("causal-mask", "Range", "float[n,s] x", kPositions +
                  text("r = Add(rows, at1)  m = {}(columns, r)  y = Where(m, six, zero)", comparison));
  }
  check_examples("causal-mask", {
    {"few nodes", "float[n,s] x",
     "s = Shape(x)  f = Expand(one, s)  t = Trilu(f)  y = Mul(t, two)", kUnchanged, "no-shorter"},
    {"no zeros", "float[n,s] x",
     "s = Shape(x)  f = Expand(one, s)  t = Trilu(f)  u = Add(t, one)  y = Mul(u, two)", kUnchanged,
     "no-triangle"},
  });
}

std::string guarded(const std::string& logits, const char* rest = "y = MatMul(g, x)") {
  return R"(<float low = {-3e38}>  t = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(x, t)  )" + logits +
         "  p = Softmax(logits)  nan = IsNaN(p)  g = Where(nan, zero, p)  " + rest;
}

TEST_CASE("nan-guard", "[mask]") {
  const char* inputs = "float[8,s,4] x, bool[8,s,1] keep";
  check_examples("nan-guard", {
    {"no mask", inputs, guarded("logits = Mul(scores, half)"),
     "Transpose MatMul Mul Softmax MatMul"},
    {"a finite mask", inputs, guarded("m = Where(keep, zero, low)  logits = Add(scores, m)"),
     "Transpose MatMul Where Add Softmax MatMul"},
    {"rows that may be hidden", inputs,
     guarded("hidden = Log(zero)  m = Where(keep, zero, hidden)  logits = Add(scores, m)",
             "c = MatMul(g, x)  y = Transpose(c)"),
     "Transpose MatMul Where Add Softmax MatMul Transpose IsNaN Where"},
    {"a product over the other axis", inputs, guarded("logits = Neg(scores)", "y = MatMul(t, g)"),
     kUnchanged, "no-product"},
  });
}

TEST_CASE("mask-after-softmax", "[mask]") {
  const char* inputs = "float[9,2,2] x, bool[9,1,2] hide";
  const std::string twice = "  p = Softmax(l)  g = Where(hide, zero, p)  ";
  const std::string low = "<float low = {-3e38}>  s = MatMul(x, x)  l = Where(hide, low, s)" + twice;
  check_examples("mask-after-softmax", {
    {"the same mask", inputs, low + "y = MatMul(g, x)",
     "MatMul Where Softmax Not MatMul Cast ReduceMax Cast Where"},
    {"a high fill", inputs, "l = Where(hide, one, x)" + twice + "y = MatMul(g, x)", kUnchanged,
     "fill-too-high"},
    {"an earlier mask", inputs,
     "<float low = {-3e38}>  l = Where(hide, low, x)" + twice + "y = MatMul(g, x)", kUnchanged,
     "masks-compete"},
    {"a product over the other axis", inputs, low + "y = MatMul(x, g)", kUnchanged, "no-product"},
  });
}

TEST_CASE("merge-fills", "[mask]") {
  const char* inputs = "float[9,4] x, bool[9,4] a, bool[4] b";
  check_examples("merge-fills", {
    {"both keep", inputs, "u = Where(a, x, six)  v = Where(b, u, six)  y = Softmax(v)",
     "And Where Softmax"},
    {"one keeps and one hides", inputs, "u = Where(a, x, six)  v = Where(b, six, u)  y = Softmax(v)",
     "Not Or Where Softmax"},
    {"two numbers", inputs, "u = Where(a, x, two)  v = Where(b, u, six)  y = Softmax(v)",
     kUnchanged, "other-fill"},
  });
}

TEST_CASE("softmax", "[mask]") {
  const char* inputs = "float[n,4,4] x";
  check_examples("softmax", {
    {"a middle axis", inputs, "e = Exp(x)  s = ReduceSum(e, i1)  y = Div(e, s)", "Softmax"},
    {"all axes", inputs, "e = Exp(x)  s = ReduceSum(e)  y = Div(e, s)", kUnchanged, "other-axes"},
    {"a middle axis before opset 13", inputs,
     "e = Exp(x)  s = ReduceSum<axes=[1]>(e)  y = Div(e, s)", kUnchanged, "other-axes", 12},
    {"the sum is read again", inputs,
     "e = Exp(x)  s = ReduceSum(e, i1)  p = Div(e, s)  y = Add(p, s)", kUnchanged, "shared"},
  });
}

TEST_CASE("softmax-shift", "[mask]") {
  check_examples("softmax-shift", {
    {"the row's maximum", "float[n,4] x", "m = ReduceMax(x, m1)  d = Sub(x, m)  y = Softmax(d)",
     "Softmax"},
    {"the column's maximum", "float[n,4] x", "m = ReduceMax(x, i0)  d = Sub(x, m)  y = Softmax(d)",
     kUnchanged, "other-axes"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
