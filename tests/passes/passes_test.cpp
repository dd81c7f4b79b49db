#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "schema/text_format.hpp"
#include "tests/support/rewriting.hpp"

namespace onnx_opt::testing {
namespace {

TEST_CASE("eliminate-identity keeps only what an output needs", "[structure]") {
  const Rewritten result = rewrite("eliminate-identity", R"(
    g (float[n,4] x, float[4] w_b) => (float[] y, float[] same) {
      a = Identity(x)  b = Identity(w_b)  c = Add(a, b)  y = Identity(c)  same = Identity(x)
    })");
  CHECK(result.ops() == "Add Identity");
  CHECK(result.node("Add").output()->name == "y");
  CHECK(result.declined("eliminate-identity") == "names-an-output");
}

TEST_CASE("inline-if takes a known branch only", "[structure]") {
  const auto ops_with = [](const char* condition) {
    return rewrite("inline-if", text(R"(
      g (float[n,4] x, bool open) => (float[] y) <int64 one = {{1}}, int64 four = {{4}}> {{
        s = Shape(x)  width = Gather(s, one)  known = Equal(width, four)
        y = If({}) <then_branch = a () => (float[] u) {{ u = Neg(x) }},
                    else_branch = b () => (float[] v) {{ v = Relu(x) }}>
      }})",
                                     condition));
  };
  CHECK(ops_with("known").ops() == "Neg");
  CHECK(ops_with("open").count("If") == 1);
}

TEST_CASE("dead-code spares what a subgraph reads", "[structure]") {
  const Rewritten result = rewrite("dead-code", R"(
    g (float[4] x, bool c) => (float[] y) {
      unread = Exp(x)  outer = Neg(x)
      y = If(c) <then_branch = a () => (float[] u) { idle = Sin(x)  u = Abs(outer) },
                 else_branch = b () => (float[] v) { v = Relu(x) }>
    })");
  CHECK(result.ops() == "Neg If");
  CHECK(result.count("Sin") == 0);
}

TEST_CASE("equal constants and nodes are shared", "[structure]") {
  const Rewritten result = rewrite("share-constants,share-subexpressions", R"(
    g (float[2,2] x) => (float[] y) <float[2] a = {1, 2}, float[2] b = {1, 2}, float[2,1] c = {1, 2}> {
      p = Add(x, a)  q = Add(b, x)  r = Add(x, c)
      s = Softmax<axis=0>(p)  t = Softmax<axis=1>(q)  y = Sum(s, t, r)
    })");
  CHECK(result.ops() == "Add Add Softmax Softmax Sum");
}

TEST_CASE("random nodes are neither shared nor folded", "[structure][folding]") {
  const Rewritten result = rewrite("share-subexpressions", R"(
    g () => (float[] y) { a = RandomNormal<shape=[2]>()  b = RandomNormal<shape=[2]>()  y = Sub(a, b) })",
                                   {.execute = false});
  CHECK(result.count("RandomNormal") == 2);
}

TEST_CASE("fold-constants keeps the model small", "[folding]") {
  const auto fold = [](const char* nodes) {
    return rewrite("fold-constants",
                   text(R"(
      g (float[1] x, float[64,192] w_packed) => (float[] y)
        <int64[2] big = {{512, 512}}, float one = {{1}}, int64[1] zero = {{0}}, int64[1] half = {{32}},
         int64[1] end = {{64}}, int8[2,2] bytes = {{1, 2, 3, 4}}, int64 outside = {{99}}> {{ {} }})",
                        nodes),
                   {.max_growth_bytes = 0});
  };
  SECTION("a large result stays a node") {
    const Rewritten result = fold("f = Expand(one, big)  y = Add(x, f)");
    CHECK(result.ops() == "Expand Add");
    CHECK(result.declined("fold-constants") == "too-large");
  }
  SECTION("a small result folds through a large one") {
    CHECK(fold("f = Expand(one, big)  s = ReduceSum(f)  y = Add(x, s)").ops() == "Add");
  }
  SECTION("the parts of a weight fold together") {
    CHECK(fold(R"(a = Slice(w_packed, zero, half)  b = Slice(w_packed, half, end)
                  c = Mul(x, a)  y = Add(c, b))")
              .ops() == "Mul Add");
  }
  SECTION("quantized weights stay quantized") {
    const Rewritten result =
        fold("w = DequantizeLinear(bytes, one)  t = Transpose(w)  y = Add(x, t)");
    CHECK(result.ops() == "DequantizeLinear Transpose Add");
    CHECK(result.declined("fold-constants") == "quantized");
  }
}

TEST_CASE("a large weight is not stored twice", "[folding]") {
  const Rewritten result = rewrite("fold-constants", R"(
    g (int64[n] ids, float[512,32] w_table) => (float[] y) {
      x = Gather(w_table, ids)  head = Transpose(w_table)  y = MatMul(x, head) })");
  CHECK(result.ops() == "Gather Transpose MatMul");
  CHECK(result.declined("fold-constants") == "tied");
}

TEST_CASE("a stack of one weight that others read too stays unpacked", "[folding]") {
  const auto broadcast = [](Target target) {
    return rewrite("implicit-broadcast", R"(
      g (float[1,1,32] x, int64[n] ids, float[32,512] w_head) => (float[] y, float[] z, float[] u)
        <int64[1] zero = {0}> {
        stack = Unsqueeze(w_head, zero)  y = MatMul(x, stack)  z = Gather<axis=2>(stack, ids)
        u = MatMul(x, w_head) })",
                   {.target = target});
  };
  CHECK(broadcast(Target::OnnxRuntime).declined("implicit-broadcast") == "unpacked");
  CHECK(broadcast(Target::Onnx).applied("implicit-broadcast") == 1);
}

TEST_CASE("a node that fails is left for the runtime", "[folding]") {
  const Rewritten result = rewrite("fold-constants", R"(
    g (float[2] w_t) => (float[] y) <int64 outside = {99}> { y = Gather(w_t, outside) })",
                                   {.execute = false});
  CHECK(result.declined("fold-constants") == "not-computed");
}

TEST_CASE("a run can be replayed in part", "[pipeline]") {
  const Model original = parse_model(R"(
    g (float[4] x) => (float[4] y) { a = Identity(x)  b = Neg(a)  c = Identity(b)  y = Exp(c) })");
  const auto run = [&](const RewriteControl& control) {
    Rewritten result{original.clone(), {}};
    result.journal = run_pipeline(result.model, {}, control);
    return result;
  };
  const Rewritten whole = run({});
  REQUIRE(whole.journal.applied.size() == 2);
  CHECK(run({.stop_after = 1}).ops() == "Neg Identity Exp");
  const Rewritten without_first = run({.left_out = {whole.journal.applied[0].key}});
  CHECK(without_first.ops() == "Identity Neg Exp");
  CHECK(without_first.declined("eliminate-identity") == "rolled-back");
}

TEST_CASE("rules that undo each other are stopped", "[pipeline]") {
  Model model = parse_model("g (float[4] x) => (float[4] y) { y = Exp(x) }");
  const Rule again{.name = "again", .pattern = op("Exp"), .rewrite = [](const Match& m, Patch& p) {
                     return p.replace(m.root(), p.copy_of(m.root(), {m.root().input(0)}));
                   }};
  const Journal journal = run_pipeline(model, {.extra_rules = {again}});
  REQUIRE(journal.remarks.size() == 1);
  CHECK(journal.remarks[0].starts_with("the rules did not reach a fixed point: "));
}

}  // namespace
}  // namespace onnx_opt::testing
