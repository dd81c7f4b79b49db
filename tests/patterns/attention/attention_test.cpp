// One example for each emitter and each decline. tests/e2e/test_attention.py crosses the spellings
// with one another, and holds the results to ONNX Runtime.

#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kRule = "attention";
constexpr const char* kHeads =
    "float[3,2,5,4] q, float[3,2,5,4] k, float[3,2,5,4] v, float[3,1,5,5] m, bool[3,1,5,5] keep";
constexpr const char* kKeyMask =
    "float[3,2,5,4] q, float[3,2,5,4] k, float[3,2,5,4] v, float[3,1,1,5] m";
const std::string kScores = "t = Transpose<perm=[0,1,3,2]>(k)  s = MatMul(q, t)  ";
const std::string kContext = "  p = Softmax(l)  y = MatMul(p, v)";
const std::string kFuture = R"(size = Shape<start=2>(s)  lowest = Log(zero)
                               full = Expand(lowest, size)  future = Trilu(full, at1)  )";
constexpr const char* kFused = "Transpose Reshape MultiHeadAttention Reshape Transpose";

/// `steps` lead from the scores `s` to the logits `l`.
std::string block(const std::string& steps) {
  return "<float low = {-3e38}, float far = {-10000}>" + kScores + steps + kContext;
}

/// Self-attention over x, whose projections and heads are spelled out.
std::string layer(const std::string& steps) {
  std::string body = "<int64[4] split = {0, 0, 2, 4}, int64[3] merge = {0, 0, 8}>";
  for (const char* part : {"q", "k", "v"}) {
    body += text(R"({0}1 = MatMul(x, w_{0})  {0}2 = Add({0}1, w_b)  {0}3 = Reshape({0}2, split)
                    {0} = Transpose<perm=[0,2,1,3]>({0}3)  )",
                 part);
  }
  return body + steps + R"(  p = Softmax(l)  c = MatMul(p, values)
                             d = Transpose<perm=[0,2,1,3]>(c)  y = Reshape(d, merge))";
}

/// It gets all the operators' forms right, so nothing is added to work around one.
Target newest() { return find_target("onnxruntime-cpu:1.32").value(); }

Rewritten fuse_layer(const std::string& more_inputs, const std::string& steps,
                     const Target& target = newest(), const char* outputs = "float[] y") {
  const std::string inputs =
      "float[8,8] w_q, float[8,8] w_k, float[8,8] w_v, float[8] w_b, " + more_inputs;
  return rewrite("",
                 graph_text({.inputs = inputs.c_str(), .body = layer(steps), .outputs = outputs}),
                 {.target = target, .sizes = {{{"past", 0}}, {}, {{"len", 131}}}});
}

// clang-format off
TEST_CASE("attention carries what is done to the scores", "[attention]") {
  check_examples(kRule, {
    {"a scale", kHeads, block("l = Div(s, three)"), kFused},
    {"a negative scale after a mask", kHeads, block("n = Neg(two)  a = Add(s, m)  l = Mul(a, n)"),
     "Transpose Mul Reshape Mul Add Max Expand MultiHeadAttention Reshape Transpose"},
    {"a mask that selects", kHeads, block("l = Where(keep, s, low)"),
     "Transpose Where Reshape Expand MultiHeadAttention Reshape Transpose"},
    {.what = "one bias for all heads", .inputs = kHeads, .body = block("l = Add(s, m)"), .ops = kFused,
     .target = newest()},
    {.what = "a factor for each key", .inputs = kKeyMask, .body = block("l = Mul(s, m)"),
     .ops = "Transpose Transpose Mul Reshape MultiHeadAttention Reshape Transpose", .target = newest()},
    {"a bias by rows and columns of keys",
     "float[3,2,6,4] q, float[3,2,6,4] k, float[3,2,6,4] v, float[6,6,2,1] r, float[6,6,1,3] c",
     "<int64[4] grid = {6, 6, 2, 3}, int64[4] flat = {3, 2, 6, 6}>" + kScores +
     "g = Reshape(s, grid)  a = Add(g, r)  b = Add(a, c)  l = Reshape(b, flat)" + kContext,
     "Transpose Add Reshape Reshape Mul Add Max MultiHeadAttention Reshape Transpose"},
    {.what = "the standard operator", .inputs = kHeads, .body = block("l = Add(s, m)"),
     .ops = "Equal Where Attention", .opset = 23, .target = Target::Onnx},
  });
}

TEST_CASE("attention takes in the projections", "[attention]") {
  const std::string plain = "values = Identity(v)  " + kScores;
  SECTION("packed, when the keys are few") {
    CHECK(fuse_layer("float[n,5,8] x", plain + "l = Mul(s, half)").ops() == "Attention");
  }
  SECTION("apart, when the keys may be many") {
    CHECK(fuse_layer("float[n,len,8] x", plain + "l = Mul(s, half)").ops() ==
          "MatMul MatMul MatMul MultiHeadAttention");
  }
  SECTION("with a mask that is proved causal") {
    const Rewritten result = fuse_layer("float[n,5,8] x", plain + kFuture + "l = Add(s, future)");
    CHECK(result.ops() == "Attention");
    CHECK(result.node("com.microsoft.Attention").int_attr("unidirectional", 0) == 1);
    CHECK(result.applied("gpt-attention") == 1);
  }
  SECTION("with a cache") {
    const Rewritten result = fuse_layer(
        "float[n,len,8] x, float[n,2,past,4] old_k, float[n,2,past,4] old_v",
        R"(keys = Concat<axis=2>(old_k, k)  values = Concat<axis=2>(old_v, v)
           t = Transpose<perm=[0,1,3,2]>(keys)  s = MatMul(q, t)  l = Mul(s, half))",
        newest(), "float[] y, float[] keys, float[] values");
    CHECK(result.ops() == "MatMul MatMul MatMul MultiHeadAttention");
    CHECK(result.node("com.microsoft.MultiHeadAttention").float_attr("scale", 0) == 1);
  }
}

TEST_CASE("attention holds no mask for all queries where they may be many", "[attention]") {
  const std::string plain = "values = Identity(v)  " + kScores;
  const char* inputs = "float[n,len,8] x, float[n,1,1,len] m";
  SECTION("a mask of the keys becomes a feature") {
    const Rewritten result = fuse_layer(inputs, plain + "l = Add(s, m)", Target::OnnxRuntime);
    CHECK(result.node("com.microsoft.MultiHeadAttention").inputs().size() == 3);
    CHECK(result.count("If") == 0);
  }
  const std::string both = plain + kFuture + "mask = Add(future, m)  l = Add(s, mask)";
  SECTION("a causal mask is made for a chunk of queries at a time") {
    const Rewritten result = fuse_layer(inputs, both, Target::OnnxRuntime);
    CHECK(result.count("Loop") == 1);
    CHECK(result.count("Trilu") == 0);
  }
  SECTION("unless the target is not the faster for it") {
    const Target target = Target::OnnxRuntime.preferring("attention-in-chunks", false);
    CHECK(fuse_layer(inputs, both, target).count("Loop") == 0);
  }
}

TEST_CASE("attention proves as it runs that an inexact mask does no harm", "[attention]") {
  for (const char* steps : {"l = Where(keep, s, far)", "a = Where(keep, s, far)  l = Add(a, m)",
                            "a = Add(s, m)  l = Max(a, far)", "a = Where(keep, s, low)  l = Add(a, m)",
                            "a = Mul(s, m)  b = Sub(one, m)  c = Mul(b, far)  l = Add(a, c)"}) {
    const Rewritten result = rewrite("", graph_text({.inputs = kHeads, .body = block(steps)}));
    CHECK(result.applied(kRule) == 1);
    CHECK(result.count("If") == 1);
    CHECK(result.count("Softmax") == 1);
    CHECK(result.declined(kRule).empty());
  }
}

TEST_CASE("attention with a soft cap takes any mask where the target can", "[attention]") {
  const std::string graph = graph_text({
      .inputs = "float[3,2,5,8] q, float[3,2,5,8] k, float[3,2,5,8] v, float[3,1,5,5] m",
      .body = block("a = Div(s, two)  b = Tanh(a)  c = Mul(b, three)  l = Add(c, m)")});
  const Rewritten result = rewrite(kRule, graph, {.target = newest()});
  CHECK(result.node("com.microsoft.GroupQueryAttention").float_attr("softcap", 0) == 3);
  const Target older = find_target("onnxruntime-cpu:1.22").value();
  CHECK(rewrite(kRule, graph, {.target = older}).declined(kRule) == "soft-cap");
}

TEST_CASE("attention does not repeat grouped keys and values", "[attention]") {
  const Rewritten result = rewrite(kRule, graph_text({
      .inputs = "float[3,4,5,4] q, float[3,2,1,5,4] a, float[3,2,1,5,4] b, float[3,1,5,5] m",
      .body = R"(<int64[5] copies = {1, 1, 2, 1, 1}, int64[4] heads = {3, 4, 5, 4}>
                 c = Expand(a, copies)  k = Reshape(c, heads)
                 d = Expand(b, copies)  v = Reshape(d, heads)  )" +
              kScores + "l = Add(s, m)" + kContext}));
  CHECK(result.node("com.microsoft.MultiHeadAttention").int_attr("num_heads", 0) == 2);
  CHECK(result.count("Expand") == 0);
}

TEST_CASE("attention declines what it cannot carry from the scores", "[attention]") {
  check_examples(kRule, {
    {"a soft cap", kHeads, block("l = Tanh(s)"), kUnchanged, "soft-cap"},
    {.what = "a soft cap on heads of 4", .inputs = kHeads, .body = block("l = Tanh(s)"),
     .ops = kUnchanged, .declined = "soft-cap", .target = newest()},
    {"a cap after the mask", kHeads, block("a = Add(s, m)  l = Tanh(a)"), kUnchanged, "not-linear"},
    {"a clamp", kHeads, block("l = Max(s, zero)"), kUnchanged, "clamped"},
    {"a fill of zero", kHeads, block("l = Where(keep, s, zero)"), kUnchanged, "fill-too-high"},
    {"a factor for each score", kHeads, block("l = Mul(s, m)"), kUnchanged, "multiplied"},
    {"scales that underflow", kHeads, block("r = Reciprocal(far)  e = Pow(r, six)  a = Mul(s, e)"
                                            "  l = Mul(a, e)"), kUnchanged, "scale-out-of-range"},
    {"a mask with a larger batch", "float[1,2,5,4] q, float[1,2,5,4] k, float[1,2,5,4] v, "
     "float[3,1,5,5] m", block("l = Add(s, m)"), kUnchanged, "mask-widens-scores"},
    {"quantized scores", kHeads, block("i = QuantizeLinear(s, half)  l = DequantizeLinear(i, half)"),
     kUnchanged, "quantized"},
    {"a Softmax over the queries", kHeads, kScores + "p = Softmax<axis=2>(s)  y = MatMul(p, v)",
     kUnchanged, "softmax-axis"},
    {"a Softmax over the heads", kHeads, kScores + "p = Softmax<axis=1>(s)  y = MatMul(p, v)",
     kUnchanged, "softmax-axis"},
    {"weighted probabilities", kHeads, kScores + "p = Softmax(s)  w = Mul(p, m)  y = MatMul(w, v)",
     kUnchanged, "not-linear"},
    {.what = "probabilities as an output", .inputs = kHeads, .body = block("l = Add(s, m)"),
     .ops = kUnchanged, .declined = "read-elsewhere", .outputs = "float[] y, float[] p"},
  });
}

TEST_CASE("attention declines operands that no fused operator takes", "[attention]") {
  const std::string plain = kScores + "p = Softmax(s)  y = MatMul(p, v)";
  check_examples(kRule, {
    {"weights", "float[5,4] x, float[4,5] w_k, float[5,4] w_v",
     "s = MatMul(x, w_k)  p = Softmax(s)  y = MatMul(p, w_v)", kUnchanged, "constant-operand"},
    {"one query vector", "float[4] q, float[4,5] k, float[5,4] v",
     "s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", kUnchanged, "not-a-matrix-product"},
    {"an unknown rank", "float[n,5,4] x, float[4,5] k, float[5,4] v",
     "q = Squeeze(x)  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", kUnchanged,
     "shape-unknown"},
    {"a dynamic head size", "float[3,2,5,h] q, float[3,2,5,h] k, float[3,2,5,4] v", plain,
     kUnchanged, "head-size-unknown"},
    {"no elements", "float[0,2,5,4] q, float[0,2,5,4] k, float[0,2,5,4] v", plain, kUnchanged,
     "empty"},
    {"values with a larger batch", "float[1,2,5,4] q, float[1,2,5,4] k, float[3,2,5,4] v", plain,
     kUnchanged, "values-widen"},
    {"batches that may broadcast", "float[n,5,4] q, float[m,4,5] x, float[1,5,4] v",
     "k = Slice(x, i0, i1)  s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)", kUnchanged, "batch-unproved"},
    {"products in another graph", kHeads, kScores + R"(c = ReduceMax<keepdims=0>(keep)
       y = If(c) <then_branch = a () => (float[] u) { p = Softmax(s)  u = MatMul(p, v) },
                  else_branch = b () => (float[] w) { w = Neg(v) }>)", kUnchanged, "other-graph", 20},
    {.what = "float64", .inputs = "double[3,2,5,4] q, double[3,2,5,4] k, double[3,2,5,4] v",
     .body = plain, .ops = kUnchanged, .declined = "element-type", .outputs = "double[] y"},
    {.what = "portable before opset 23", .inputs = kHeads, .body = plain, .ops = kUnchanged,
     .declined = "needs-opset-23", .target = Target::Onnx},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
