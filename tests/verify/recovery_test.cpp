// The checker is tested by giving the real pipeline rules that are wrong.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/error.hpp"
#include "io/model_file.hpp"
#include "passes/pipeline.hpp"
#include "schema/text_format.hpp"
#include "verify/checked_rewrite.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

/// A decoder block with a cache, a padding mask and a causal mask, and some work for right rules.
constexpr std::string_view kDecoder = R"(
  g (float[b,s,8] x, float[b,p,8] past_k, float[b,p,8] past_v, int64[b,t] mask,
     float[8,8] wq, float[8,8] wk, float[8,8] wv, float[8] gain) => (float[?,?] y)
    <int64[1] one = {1}, float kept = {1}, float low = {-1e9}, float root = {11.3},
     int64[2] rows = {0, -1}> {
    alias = Identity(x)
    normal = LayerNormalization<epsilon = 1e-5>(alias, gain)
    q = MatMul(normal, wq)
    new_k = MatMul(normal, wk)
    new_v = MatMul(normal, wv)
    k = Concat<axis = 1>(past_k, new_k)
    v = Concat<axis = 1>(past_v, new_v)
    keys = Transpose<perm = [0, 2, 1]>(k)
    scores = MatMul(q, keys)
    scaled = Div(scores, root)
    wide = Unsqueeze(mask, one)
    real = Cast<to = 1>(wide)
    hidden = Sub(kept, real)
    bias = Mul(hidden, low)
    padded = Add(scaled, bias)
    square = Shape<start = 1>(scores)
    all = ConstantOfShape<value = bool[1] {1}>(square)
    cached = Shape<start = 1, end = 2>(past_k)
    offset = Squeeze(cached)
    seen = Trilu<upper = 0>(all, offset)
    causal = Where(seen, padded, low)
    p = Softmax(causal)
    mixed = MatMul(p, v)
    copy = Identity(mixed)
    y = Reshape(copy, rows)
  })";

using Replacement = std::function<const Value*(const Node&, Patch&)>;

/// A rule that replaces, once, each result whose name begins with `target` or whose operator it is.
Rule wrong_rule(const std::string& name, const std::string& target, const Replacement& make) {
  const Pattern any_node = any_op();
  return {.name = name, .pattern = any_node, .rewrite = [=](const Match& match, Patch& patch) {
            const Node& node = match.root();
            const bool is_target = node.output()->name.starts_with(target) || node.op == target;
            if (!is_target || node.name == "wrong") return no_match();
            const Value* result = make(node, patch);
            if (result->producer() && !result->producer()->is_attached()) {
              result->producer()->name = "wrong";
            }
            patch.known_to_pay();
            return patch.replace(node.output(), result);
          }};
}

const Value* find_value(const Node& near, std::string_view name) {
  for (const Node* node : near.graph().nodes()) {
    if (node->output()->name == name) return node->output();
  }
  fail("no value '{}'", name);
}

const Value* doubled(const Node& node, Patch& patch) {
  return patch.add("Add", {node.input(0), node.input(0)});
}

struct Fault {
  std::string name;
  std::string target;
  Replacement make;
};

std::vector<Fault> faults() {
  return {
      {"wrong-scale", "scaled",
       [](const Node& node, Patch& patch) {
         return patch.add("Div", {node.input(0), patch.scalar(DType::Float, 11.2)});
       }},
      {"mask-taken-for-flags", "real",
       [](const Node& node, Patch& patch) {
         const Value* flags = patch.add("Min", {node.input(0), patch.scalar(DType::Int64, 1)});
         return patch.copy_of(node, {flags}).output();
       }},
      {"dropped-mask", "padded", [](const Node& node, Patch&) { return node.input(0); }},
      {"swapped-k-and-v", "mixed",
       [](const Node& node, Patch& patch) {
         return patch.add("MatMul", {node.input(0), find_value(node, "k")});
       }},
      {"causal-off-by-one", "seen",
       [](const Node& node, Patch& patch) {
         const Value* further = patch.add("Add", {node.input(1), patch.scalar(DType::Int64, 1)});
         return patch.copy_of(node, {node.input(0), further}).output();
       }},
      {"cache-forgotten", "seen",
       [](const Node& node, Patch& patch) {
         return patch.copy_of(node, {node.input(0)}).output();
       }},
      {"batch-frozen-at-1", "y",
       [](const Node& node, Patch& patch) {
         return patch.add("Reshape", {node.input(0), patch.ints({1, -1})});
       }},
      {"batch-frozen-at-2", "y",
       [](const Node& node, Patch& patch) {
         return patch.add("Reshape", {node.input(0), patch.ints({2, -1})});
       }},
      {"wrong-epsilon", "normal",
       [](const Node& node, Patch& patch) {
         return patch.add(node.op, {node.input(0), node.input(1)}, {{"epsilon", 1e-6F}});
       }},
  };
}

/// Spoils the inputs or attributes of a fused attention node.
Fault spoiled_attention(std::string name, const std::function<void(Inputs&, Attributes&)>& spoil) {
  return {
      std::move(name), "MultiHeadAttention", [=](const Node& node, Patch& patch) {
        Inputs inputs(node.inputs().begin(), node.inputs().end());
        Attributes attributes = node.attributes;
        spoil(inputs, attributes);
        return patch.add_node(node.full_op(), inputs, attributes, node.outputs().size()).output();
      }};
}

std::vector<Fault> attention_faults() {
  return {
      spoiled_attention("wrong-scale",
                        [](Inputs&, Attributes& attributes) {
                          const auto scale =
                              std::ranges::find(attributes, "scale", &Attribute::name);
                          std::get<float>(scale->content) *= 1.01F;
                        }),
      spoiled_attention("dropped-mask",
                        [](Inputs& inputs, Attributes&) { inputs.at(4) = inputs.at(5) = nullptr; }),
      spoiled_attention("swapped-k-and-v",
                        [](Inputs& inputs, Attributes&) { std::swap(inputs[1], inputs[2]); })};
}

CheckedRewrite optimize(const Model& original, const PipelineOptions& options) {
  return rewrite_and_verify(original, [&](const RewriteControl& control) {
    Model model = original.clone();
    Journal journal = run_pipeline(model, options, control);
    return RewrittenModel{std::move(model), std::move(journal)};
  });
}

CheckedRewrite optimize(std::string_view graph, const Rules& rules) {
  PipelineOptions options{.only = {"structure"}, .extra_rules = rules};
  for (const Rule& rule : rules) options.only.push_back(rule.name);
  return optimize(parse_model(graph), options);
}

std::string rolled_back(const CheckedRewrite& result) {
  std::vector<std::string> names;
  for (const RolledBack& entry : result.rolled_back) names.push_back(entry.rewrite.rule);
  return join(names, " ");
}

/// A graph with a custom operator between `before` and `after`, and then `tail`.
std::string with_custom_operator(std::string_view tail) {
  return text(R"(<ir_version: 8, opset_import: ["" : 18, "acme" : 1]>
    g (float[n,4] x, float[6,2] w) => (float[] y) {{
      before = Sin(x)
      custom = acme.Mystery(before)
      after = Cos(custom)
      {}
    }})",
              tail);
}

}  // namespace

TEST_CASE("right rewrites pass, and nothing is rolled back") {
  const CheckedRewrite result = optimize(kDecoder, {});
  CHECK(result.verification.status == VerificationStatus::Passed);
  CHECK(result.journal.applied.size() >= 2);
  CHECK(result.rolled_back.empty());
}

TEST_CASE("each wrong rule is caught, named and rolled back, and the rest is finished") {
  const size_t right_rewrites = optimize(kDecoder, {}).journal.applied.size();
  for (const Fault& fault : faults()) {
    INFO(fault.name);
    const CheckedRewrite result =
        optimize(kDecoder, {wrong_rule(fault.name, fault.target, fault.make)});
    CHECK(result.verification.status == VerificationStatus::Passed);
    CHECK(result.journal.applied.size() == right_rewrites);
    REQUIRE(rolled_back(result) == fault.name);

    const auto& reproducer = result.rolled_back[0].reproducer;
    REQUIRE(reproducer);
    CHECK(reproducer->before.graph().nodes().size() <= 6);
    CHECK(verify_models(reproducer->before, reproducer->after,
                        {.inputs = {.feeds = {reproducer->feeds}}})
              .trials.at(0)
              .problem.size() > 1);
  }
}

TEST_CASE("faults in the fused attention of real exports are rolled back, and the fusion stays") {
  const auto check = [](std::string_view name, const Fault& fault, size_t fused_nodes) {
    INFO(name << " " << fault.name);
    const CheckedRewrite result =
        optimize(read_model(text("testdata/corpus/{}/model.onnx", name)),
                 {.extra_rules = {wrong_rule(fault.name, fault.target, fault.make)}});
    CHECK(result.verification.status == VerificationStatus::Passed);
    CHECK(rolled_back(result) == join(std::vector(fused_nodes, fault.name), " "));
    CHECK(std::ranges::count(result.journal.applied, "attention", &AppliedRewrite::rule) == 2);
  };
  for (const Fault& fault : attention_faults()) check("gpt2_past", fault, 2);
  // Each layer has a second node, which only long inputs reach.
  check("llama_gqa_past_torchscript", attention_faults().front(), 4);
}

TEST_CASE("two wrong rules are both found") {
  const std::vector<Fault> all = faults();
  const CheckedRewrite result = optimize(kDecoder, {wrong_rule("first", "scaled", all[0].make),
                                                    wrong_rule("second", "mixed", all[2].make)});
  CHECK(result.verification.status == VerificationStatus::Passed);
  CHECK(rolled_back(result) == "first second");
}

TEST_CASE("a rule that is wrong in every layer is given up as a whole") {
  std::string graph = "g (float[n,4] x) => (float[n,4] y) { layer0 = Sin(x) ";
  for (int layer = 1; layer < 50; ++layer)
    graph += text("layer{} = Sin(layer{}) ", layer, layer - 1);
  const CheckedRewrite result =
      optimize(graph + "y = Neg(layer49) }", {wrong_rule("doubling", "layer", doubled)});
  CHECK(result.verification.status == VerificationStatus::Passed);
  CHECK(result.rolled_back.size() == 50);
}

TEST_CASE("right rewrites that together make one long, unstable step are not rolled back") {
  // Each rewrite regroups one layer and hides the result before it, as a change of layout does.
  constexpr size_t kLayers = 12;
  const auto chain = [](size_t rewrites, size_t wrong) {
    std::string body = "g (float[n,64] v0) => (float[n,64] y) <float a = {3.3}, float b = {7.7}> {";
    std::string last = "v0";
    for (size_t layer = 1; layer <= kLayers; ++layer) {
      const bool is_rewritten = layer <= rewrites;
      const std::string result = text("{}{}", layer < rewrites ? "hidden" : "v", layer);
      body += text(" {0}{1} = Mul({2}, {3}) {0}{1}b = Mul({0}{1}, {4}) {5} = Sin({0}{1}b)",
                   is_rewritten ? "new" : "old", layer, last, is_rewritten ? "b" : "a",
                   is_rewritten && layer != wrong ? "a" : "b", result);
      last = result;
    }
    return parse_model(text("{} y = Neg({}) }}", body, last));
  };
  const auto rewrite = [&](size_t wrong) {
    return rewrite_and_verify(chain(0, 0), [&](const RewriteControl& control) {
      const size_t count = control.stop_after.value_or(kLayers);
      RewrittenModel result{chain(count, control.left_out.empty() ? wrong : 0)};
      for (size_t number = 1; number <= count; ++number) {
        result.journal.applied.push_back({.number = number, .key = text("{}", number)});
      }
      return result;
    });
  };
  const CheckedRewrite right = rewrite(0);
  CHECK(right.verification.status == VerificationStatus::Passed);
  CHECK(right.verification.max_relative_error > 0.5);
  CHECK(right.rolled_back.empty());

  const CheckedRewrite wrong = rewrite(9);
  REQUIRE(wrong.rolled_back.size() == 1);
  CHECK(wrong.rolled_back[0].rewrite.number == 9);
  CHECK(wrong.rolled_back[0].reproducer->before.graph().nodes().size() <= 6);
}

TEST_CASE("a rewrite that only rounds less is not rolled back") {
  const std::string graph = R"(g (float16[n,768] x) => (float16[n,768] y)
      <float16[1] gain = {15360}> { s = Sigmoid(x) h = Add(s, s) d = Add(h, s)
      y = LayerNormalization(d, gain) })";
  const auto in_float32 = [](const Node& node, Patch& patch) {
    const auto widened = [&](const Value* value) {
      return patch.add("Cast", {value}, {{"to", int64_t{1}}});
    };
    const Value* part = widened(find_value(node, "s"));
    const Value* sum = patch.add("Sum", {part, part, part});
    const Value* normal = patch.add(node.op, {sum, widened(node.input(1))});
    normal->producer()->name = "wrong";
    return patch.add("Cast", {normal}, {{"to", int64_t{10}}});
  };
  const CheckedRewrite result = optimize(graph, {wrong_rule("wider", "y", in_float32)});
  CHECK(result.verification.max_relative_error > 2 * step_tolerance(DType::Float16));
  CHECK(rolled_back(result).empty());
}

TEST_CASE("a rewrite is not blamed for the last bit of a function that has saturated") {
  const std::string graph = R"(g (float[n,64,2] x) => (float[n,64,2] y)
      <float one = {1}, float[2] far = {-2.2, -9}, float faint = {0.01}> { s = Mul(x, faint)
      low = Add(s, far) e = Erf(low) y = Add(e, one) })";
  const auto two_bits_higher = [](const Node& node, Patch& patch) {
    const Value* sum = patch.add("Sum", {node.input(0), patch.scalar(DType::Float, 1 + 0x1p-22)});
    sum->producer()->name = "wrong";
    return sum;
  };
  CHECK(rolled_back(optimize(graph, {wrong_rule("nudge", "y", two_bits_higher)})).empty());
}

TEST_CASE("a difference that no rewrite made fails") {
  const CheckedRewrite result = rewrite_and_verify(
      parse_model("g (float[2] x) => (float[2] y) { y = Sin(x) }"), [](const RewriteControl&) {
        return RewrittenModel{parse_model("g (float[2] x) => (float[2] y) { y = Cos(x) }")};
      });
  CHECK(result.verification.status == VerificationStatus::Failed);
  CHECK_THAT(result.verification.reason, ContainsSubstring("output 'y' differs"));
}

TEST_CASE("the regions on both sides of a custom operator are checked") {
  for (const std::string target : {"before", "after"}) {
    const CheckedRewrite result =
        optimize(with_custom_operator("copy = Identity(after) y = Neg(copy)"),
                 {wrong_rule("doubling", target, doubled)});
    CHECK(result.verification.status == VerificationStatus::Partial);
    CHECK(rolled_back(result) == "doubling");
    CHECK(result.verification.regions_checked == 1);
    REQUIRE(result.verification.unchecked.size() == 1);
    CHECK_THAT(result.verification.unchecked[0], ContainsSubstring("acme.Mystery"));
  }
}

TEST_CASE("a custom operator that changes a size does not hide what follows it") {
  const CheckedRewrite result =
      optimize(with_custom_operator("wide = MatMul(after, w) late = Sin(wide) y = Neg(late)"),
               {wrong_rule("doubling", "late", doubled)});
  CHECK(result.verification.status == VerificationStatus::Partial);
  CHECK(rolled_back(result) == "doubling");
}

TEST_CASE("what follows a custom embedding is checked") {
  const CheckedRewrite result = optimize(R"(<ir_version: 8, opset_import: ["" : 18, "acme" : 1]>
    g (int64[b,s] ids, float[6,2] w) => (float[] y) <float[2] table = {1, 2}> {
      vectors = acme.Embed(table, ids)
      wide = MatMul(vectors, w)
      late = Sin(wide)
      y = Transpose<perm = [2, 1, 0]>(late)
    })",
                                         {wrong_rule("doubling", "late", doubled)});
  CHECK(rolled_back(result) == "doubling");
}

TEST_CASE("rewrites in a region that cannot run are named as unchecked") {
  const CheckedRewrite result = optimize(
      with_custom_operator("t = Transpose<perm = [2, 1, 0]>(after) late = Sin(t) y = Neg(late)"),
      {wrong_rule("early", "before", doubled), wrong_rule("unseen", "late", doubled)});
  CHECK(result.verification.status == VerificationStatus::Partial);
  CHECK(rolled_back(result) == "early");
  CHECK_THAT(join(result.verification.unchecked, "; "),
             ContainsSubstring("the rewrite unseen at 'late'"));
}

}  // namespace onnx_opt
