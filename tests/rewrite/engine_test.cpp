#include <catch2/catch_test_macros.hpp>

#include "schema/text_format.hpp"
#include "tests/support/rewriting.hpp"

namespace onnx_opt::testing {
namespace {

constexpr std::string_view kGraph = R"(
  g (float[2,3] x, float[2,3] z) => (float[2,3] y) <float third = {0.33333334}> {
    a = Mul(third, x)  b = Sub(a, z)  y = Add(b, x)
  })";

bool matches(const Pattern& pattern) {
  const Model model = parse_model(kGraph);
  return for_each_match(pattern, *model.graph().nodes().back(), [](const Match&) { return true; });
}

Rewritten apply(const char* root, const std::function<Outcome(const Node&, Patch&)>& fill) {
  Rewritten result{parse_model(kGraph), {}};
  const Rule rule{.name = "rule",
                  .pattern = op(root),
                  .rewrite = [&](const Match& m, Patch& patch) { return fill(m.root(), patch); }};
  result.journal = run_pipeline(result.model, {.only = {"rule"}, .extra_rules = {rule}});
  return result;
}

TEST_CASE("only commutative operands match in either order", "[pattern]") {
  CHECK(matches(op("Add", {any(), op("Sub", {op("Mul"), any()})})));
  CHECK_FALSE(matches(op("Add", {any(), op("Sub", {any(), op("Mul")})})));
}

TEST_CASE("a pattern that occurs twice matches one value", "[pattern]") {
  const Pattern x = any();
  CHECK(matches(op("Add", {x, op("Sub", {op("Mul", {x, constant()})})})));
  CHECK_FALSE(matches(op("Add", {x, op("Sub", {any(), x})})));
}

TEST_CASE("a number matches up to its type's rounding", "[pattern]") {
  const auto scaled_by = [](double factor) {
    return op("Add", {op("Sub", {op("Mul", {any(), number(factor)})}), any()});
  };
  CHECK(matches(scaled_by(1.0 / 3)));
  CHECK_FALSE(matches(scaled_by(0.333)));
}

TEST_CASE("a commit keeps names, removes dead nodes and is recorded", "[patch]") {
  const Rewritten result = apply("Add", [](const Node& add, Patch& patch) {
    patch.add("Exp", {add.input(1)});
    return patch.replace(add.output(), patch.add("Neg", {add.input(1)}));
  });
  CHECK(result.ops() == "Neg");
  CHECK(result.node("Neg").output()->name == "y");
  REQUIRE(result.journal.applied.size() == 1);
  CHECK(result.journal.applied[0].removed.size() == 3);
  CHECK(result.journal.applied[0].added.size() == 1);
}

TEST_CASE("a rule that builds and then declines changes nothing", "[patch]") {
  const Rewritten result = apply("Add", [](const Node& add, Patch& patch) {
    patch.replace(add.output(), patch.add("com.microsoft.Gelu", {add.input(1)}));
    return decline("second-thoughts", "not after all");
  });
  CHECK(result.ops() == "Mul Sub Add");
  CHECK(result.declined("rule") == "second-thoughts");
  CHECK(result.model.opset(kMicrosoftDomain) == 0);
}

TEST_CASE("the engine refuses a patch that would break the graph", "[patch]") {
  CHECK(apply("Sub", [](const Node& sub, Patch& patch) {
          return patch.replace(sub.output(), patch.add("Transpose", {sub.input(1)}));
        }).declined("rule") == "other-shape");
  CHECK(apply("Sub", [](const Node& sub, Patch& patch) {
          return patch.replace(sub.input(0), patch.add("Neg", {sub.output()}));
        }).declined("rule") == "cycle");
}

}  // namespace
}  // namespace onnx_opt::testing
