// What the engine refuses, whichever rule asks for it.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <functional>
#include <stdexcept>

#include "base/invalid_operand.hpp"
#include "target/profiles.hpp"
#include "tests/support/rewriting.hpp"

namespace onnx_opt::testing {
namespace {

using Fill = std::function<const Value*(const Node&, Patch&)>;

struct Trial {
  Target target = Target::OnnxRuntime;
  Numerics numerics = kRegroups;
  bool is_fusion = false;
};

/// The code with which the engine refuses to replace the graph's Softsign; empty if it does not.
std::string refusal(std::string_view graph, const Fill& fill, const Trial& trial = {}) {
  Rewritten result = rewrite("dead-code", graph, {.execute = false});
  const auto body = [&](const Match& m, Patch& patch) {
    return patch.replace(m.root().output(), fill(m.root(), patch));
  };
  const Rule rule{"rule", "", op("Softsign"), body, trial.numerics, trial.is_fusion};
  result.journal =
      run_pipeline(result.model, {.target = trial.target, .only = {"rule"}, .extra_rules = {rule}});
  CHECK(result.applied("rule") == (result.declined("rule").empty() ? 1 : 0));
  return result.declined("rule");
}

Fill with(const char* full_op) {
  return [=](const Node& root, Patch& patch) { return patch.add(full_op, {root.input(0)}); };
}

std::string graph_of(std::string_view nodes) {
  return text(R"(g (float[n,4] x, float[4,4] w_, bool c) => (float[] y)
    <float[4,4] tenths = {{0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1,1.1,1.2,1.3,1.4,1.5,1.6}},
     float one = {{1}}, int64 three = {{3}}> {{ {} }})",
              nodes);
}

std::string tie_refusal(std::string_view nodes, const Trial& trial = {}) {
  return refusal(graph_of(nodes), with("Neg"), trial);
}

TEST_CASE("regrouping stays away from values that reach a jump", "[guards]") {
  const std::string rest = GENERATE(
      "y = Floor(s)", "i = Cast<to=7>(s)  y = Cast<to=1>(i)",
      "b = Greater(s, one)  y = Where(b, x, one)", "i = ArgMax(s)  y = Cast<to=1>(i)",
      "q = QuantizeLinear(s, one)  y = DequantizeLinear(q, one)",
      "i = NonZero(s)  y = Cast<to=1>(i)", "y = Unique(s)",
      "l = Log(s)  r = ReduceSum(l)  y = Round(r)", "m = MatMul(s, tenths)  y = Ceil(m)",
      R"(y = If(c) <then_branch = a () => (float[] f) { f = Floor(s) },
                    else_branch = b () => (float[] e) { e = Exp(x) }>)",
      R"(t = If(c) <then_branch = a () => (float[] f) { f = Abs(s) },
                    else_branch = b () => (float[] e) { e = Exp(x) }>  y = Floor(t))",
      R"(y = Loop(three, c, s) <body = b (int64 i, bool go, float[] v) => (bool on, float[] f) {
           on = Identity(go)  f = Floor(v) }>)");
  CAPTURE(rest);
  CHECK(tie_refusal("s = Softsign(x)  " + rest) == "feeds-rounding");
  CHECK(tie_refusal("s = Softsign(x)  " + rest, {.is_fusion = true}) == "feeds-rounding");
  CHECK(tie_refusal("s = Softsign(x)  " + rest, {.numerics = kExact}).empty());
}

TEST_CASE("a jump is found behind any number of readers", "[guards]") {
  std::string nodes = "v0 = Softsign(x)";
  for (int step = 0; step < 300; ++step) nodes += text("  v{} = Add(v{}, x)", step + 1, step);
  CHECK(tie_refusal(nodes + "  y = Floor(v300)") == "feeds-rounding");
  CHECK(tie_refusal(nodes + "  y = Abs(v300)").empty());
}

TEST_CASE("ties are not plausible across trained weights", "[guards]") {
  CHECK(tie_refusal("s = Softsign(x)  m = MatMul(s, w_)  y = Floor(m)").empty());

  const std::string trained = "m = MatMul(x, w_)  s = Softsign(m)  ";
  const std::string quantized = "q = QuantizeLinear(s, one)  y = DequantizeLinear(q, one)";
  CHECK(tie_refusal(trained + "i = ArgMax(s)  y = Cast<to=1>(i)").empty());
  CHECK(tie_refusal(trained + quantized, {.is_fusion = true}).empty());
  for (const char* layer :
       {"p = QuantizeLinear(x, one)  d = DequantizeLinear(p, one)  ",
        "p = QuantizeLinear(x, one)  w = QuantizeLinear(w_, one)  m = MatMulInteger(p, w)  "
        "d = Cast<to=1>(m)  "}) {
    CHECK(
        tie_refusal(text("{} s = Softsign(d)  {}", layer, quantized), {.is_fusion = true}).empty());
  }
  CHECK(tie_refusal(trained + quantized) == "feeds-rounding");
}

TEST_CASE("one exact rewrite of a regrouping rule may feed a jump", "[guards]") {
  CHECK(refusal(graph_of("s = Softsign(x)  y = Floor(s)"), [](const Node& root, Patch& patch) {
          patch.keeps_bits();
          return patch.add("Neg", {root.input(0)});
        }).empty());
}

TEST_CASE("new constants must survive their element type", "[guards]") {
  constexpr std::string_view kHalf = "g (float16[n,2] x) => (float16[] y) { y = Softsign(x) }";
  const auto applying = [](const char* op, const std::vector<double>& numbers) -> Fill {
    return [=](const Node& root, Patch& patch) {
      return patch.add(op, {root.input(0), patch.numbers(DType::Float16, {2}, numbers)});
    };
  };
  CHECK(refusal(kHalf, applying("Mul", {0.1, 0x1p-20})).empty());
  CHECK(refusal(kHalf, applying("Mul", {0.1, 1e-7})) == "not-representable");
  CHECK(refusal(kHalf, applying("Add", {0.1, 1e-7})).empty());
  CHECK(refusal(kHalf, applying("Add", {0.1, 1e5})) == "not-representable");

  const auto scaling = [](const std::vector<double>& numbers, double factor) -> Fill {
    return [=](const Node& root, Patch& patch) {
      const DType type = root.input(0)->dtype;
      const Value* weight = patch.numbers(type, {2, 2}, numbers);
      return patch.add("MatMul",
                       {root.input(0), patch.add("Mul", {weight, patch.scalar(type, factor)})});
    };
  };
  CHECK(refusal(kHalf, scaling({1, 1e-3, 1e-3, 1}, 1e-3)).empty());
  CHECK(refusal(kHalf, scaling({1, 1e-3, 1, 1e-3}, 1e-3)) == "not-representable");
  CHECK(refusal(kHalf, scaling({1, 2, 3, 400}, 200)) == "not-representable");
  CHECK(refusal("g (float[n,2] x) => (float[] y) { y = Softsign(x) }",
                scaling({1, 2, 3, 1e20}, 1e20)) == "not-representable");
}

TEST_CASE("no rule can add what the target does not take", "[guards]") {
  const std::string graph = graph_of("g = com.microsoft.FastGelu(x)  y = Softsign(g)");
  CHECK(refusal(graph, with("com.microsoft.Gelu")).empty());
  CHECK(refusal(graph, with("com.microsoft.Gelu"), {.target = Target::Onnx}) == "target-lacks");
  CHECK(refusal("g (double[n] x) => (double[] y) { y = Softsign(x) }",
                with("com.microsoft.Gelu")) == "element-type");

  const Fill bool_trilu = [](const Node& root, Patch& patch) {
    const Value* flags = patch.add("IsNaN", {root.input(0)});
    return patch.add("Cast", {patch.add("Trilu", {flags})}, {{"to", int64_t{1}}});
  };
  CHECK(refusal(graph, bool_trilu) == "bool-trilu");
  CHECK(refusal(graph, bool_trilu, {.target = find_target("onnxruntime:1.19").value()}).empty());
}

TEST_CASE("a target that forbids one operator is one row", "[guards]") {
  constexpr Profile kWithoutRelu{"no-relu", kStandardEngines, kStandardEngines, "Relu"};
  constexpr std::string_view kGraph = R"(g (float[n] x) => (float[] y)
    <float zero = {0}, float low = {-1}> { a = Max(x, low)  y = Max(a, zero) })";
  CHECK(rewrite("", kGraph).ops() == "Relu");
  const Rewritten result = rewrite("", kGraph, {.target = Target(kWithoutRelu)});
  CHECK(result.count("Relu") == 0);
  CHECK(result.declined("merge-clips") == "target-lacks");
}

TEST_CASE("a rewrite must pay", "[guards]") {
  const auto of = [](std::string_view nodes) {
    return text("g (float[n,m,64] x) => (float[] y) {{ e = Exp(x)  s = Softsign(e)  {} }}", nodes);
  };
  const Fill from_the_start = [](const Node& root, Patch& patch) {
    return patch.add("Neg", {patch.add("Abs", {root.input(0)->producer()->input(0)})});
  };
  CHECK(refusal(of("y = Relu(s)"), from_the_start).empty());
  CHECK(refusal(of("y = Add(s, e)"), from_the_start) == "does-not-pay");

  const auto copying = [](bool known_to_pay) -> Fill {
    return [=](const Node& root, Patch& patch) {
      if (known_to_pay) patch.known_to_pay();
      return patch.add("Neg", {patch.add("Expand", {root.input(0), patch.ints({1, 1, 1})})});
    };
  };
  CHECK(refusal(of("y = Relu(s)"), copying(false)) == "does-not-pay");
  CHECK(refusal(of("y = Relu(s)"), copying(true)).empty());
}

TEST_CASE("only a decline declines", "[guards]") {
  const std::string graph = graph_of("y = Softsign(x)");
  CHECK(refusal(graph, [](const Node&, Patch&) -> const Value* {
          throw Declined(decline("deep-down", "from a helper"));
        }) == "deep-down");
  CHECK(refusal(graph, [](const Node&, Patch&) -> const Value* {
          fail<InvalidOperand>("axis 9 is out of range");
        }) == "invalid-operand");
  CHECK(refusal(graph, with("Gelu")) == "opset-too-old");

  std::string message;
  try {
    refusal(graph, [](const Node&, Patch&) -> const Value* { fail("a bug"); });
  } catch (const std::logic_error& error) {
    message = error.what();
  }
  CHECK(message == "the rule rule failed at 'y': a bug. --skip rule leaves it out");
}

}  // namespace
}  // namespace onnx_opt::testing
