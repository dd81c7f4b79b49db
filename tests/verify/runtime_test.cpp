// The check in a runtime, which here is the executor behind the same narrow interface, with habits.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "runner/executor_runner.hpp"
#include "schema/text_format.hpp"
#include "verify/checked_rewrite.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

/// What the runtime makes of a Sum, or of the Add that it replaces.
enum class Habit { None, Misreads, MisfusesWithSin, MisfusesAdd, RefusesToLoad, Crashes };

class Runtime : public Runner {
 public:
  explicit Runtime(Habit habit) : habit_(habit) {}

  RuntimeIdentity identity() const override { return {"acme", "1.2", "cpu"}; }
  std::unique_ptr<LoadedModel> load(const Model& model, const LoadOptions& options) const override {
    auto loaded = std::make_unique<Loaded>();
    loaded->model = model.clone();
    for (Node* node : loaded->model.graph().nodes()) {
      if (node->is("Add") && habit_ == Habit::MisfusesAdd && options.optimizes) node->op = "Mean";
      if (!node->is("Sum")) continue;
      if (habit_ == Habit::RefusesToLoad) fail("no kernel for Sum");
      loaded->crashes = habit_ == Habit::Crashes;
      const bool fuses = habit_ == Habit::MisfusesWithSin && node->output()->only_reader();
      if (habit_ == Habit::Misreads || fuses) node->op = "Mean";
    }
    loaded->inner = executor_runner().load(loaded->model, options);
    return loaded;
  }

 private:
  struct Loaded : LoadedModel {
    RunOutputs run(const NamedTensors& feeds, const RunControl& /*control*/) override {
      if (crashes) fail("the runtime crashed");
      return inner->run(feeds);
    }
    std::vector<double> time_runs(const NamedTensors& feeds, int64_t count) override {
      return inner->time_runs(feeds, count);
    }
    int threads() const override { return inner->threads(); }
    int64_t peak_bytes() override { return inner->peak_bytes(); }

    Model model;
    std::unique_ptr<LoadedModel> inner;
    bool crashes = false;
  };
  Habit habit_;
};

/// Three right rewrites, of which the second turns an Add into a Sum.
CheckedRewrite optimize(Habit habit, std::string_view gain = "1.0", std::string_view add = "Add") {
  const auto model = [&](bool regrouped, bool summed, bool shortened) {
    return parse_model(
        text(R"(g (float[n,64] x) => (float[n,64] y)
        <float a = {{0.3}}, float b = {{0.7}}, float gain = {{{}}}> {{
        {} h = Mul(t, gain) s = {}(h, x) w = Sin(s) {} }})",
             gain, regrouped ? "v = Mul(x, b) t = Mul(v, a)" : "u = Mul(x, a) t = Mul(u, b)",
             summed ? "Sum" : add, shortened ? "y = Neg(w)" : "c = Identity(w) y = Neg(c)"));
  };
  const Pipeline pipeline = [&](const RewriteControl& control) {
    Journal journal;
    for (const std::string key : {"regroup", "sum", "shorten"}) {
      if (journal.applied.size() == control.stop_after) break;
      if (std::ranges::count(control.left_out, key) > 0) continue;
      journal.applied.push_back({.number = journal.applied.size() + 1, .kind = key, .key = key});
    }
    const auto has = [&](std::string_view key) {
      return std::ranges::count(journal.applied, key, &AppliedRewrite::key) > 0;
    };
    return RewrittenModel{model(has("regroup"), has("sum"), has("shorten")), journal};
  };
  const Runtime runtime(habit);
  return rewrite_and_verify(model(false, false, false), pipeline, {.runtime = &runtime});
}

}  // namespace

TEST_CASE("what a runtime gets wrong is blamed on the rewrite that brought it in") {
  const auto [habit, problem] = GENERATE(std::pair(Habit::Misreads, "output 'y' differs"),
                                         std::pair(Habit::MisfusesWithSin, "output 'y' differs"),
                                         std::pair(Habit::RefusesToLoad, "no longer loads"),
                                         std::pair(Habit::Crashes, "crashed"));
  const CheckedRewrite result = optimize(habit);
  CHECK(result.verification.status == VerificationStatus::Passed);
  CHECK(result.verification.runtime.value().release == "1.2");
  CHECK(result.journal.applied.size() == 2);
  REQUIRE(result.rolled_back.size() == 1);
  CHECK(result.rolled_back[0].rewrite.kind == "sum");
  CHECK_THAT(result.rolled_back[0].problem, ContainsSubstring(problem));
  CHECK(result.rolled_back[0].reproducer);
}

TEST_CASE("amplified rounding is no alarm in a runtime either, and hides no fault") {
  const CheckedRewrite right = optimize(Habit::None, "1e6");
  CHECK(right.rolled_back.empty());
  CHECK(right.verification.trials.at(0).amplifies_rounding);
  CHECK(optimize(Habit::Misreads, "1e6").rolled_back.size() == 1);
}

TEST_CASE("a rewrite is kept if it is the input that the runtime's optimizations get wrong") {
  const CheckedRewrite result = optimize(Habit::MisfusesAdd);
  CHECK(result.verification.status == VerificationStatus::Passed);
  CHECK(result.rolled_back.empty());
  CHECK_THAT(result.verification.remarks.at(0), ContainsSubstring("The input itself gives wrong"));
}

TEST_CASE("an input that fails in the runtime is said to, and is checked in the executor") {
  const CheckedRewrite result =
      optimize(GENERATE(Habit::RefusesToLoad, Habit::Crashes), "1.0", "Sum");
  CHECK(result.verification.status == VerificationStatus::Partial);
  CHECK_THAT(result.verification.reason,
             ContainsSubstring("the input itself fails in acme 1.2 (cpu)"));
  CHECK_FALSE(result.verification.runtime);
  CHECK_FALSE(result.verification.trials.empty());
  CHECK(result.rolled_back.empty());
}

}  // namespace onnx_opt
