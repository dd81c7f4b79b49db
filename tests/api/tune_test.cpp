#include "api/tune.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "runner/executor_runner.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

/// The executor's results, with times that are made up: a second, and `penalty` more for QuickGelu.
class PricedRunner final : public Runner {
 public:
  explicit PricedRunner(double penalty) : penalty_(penalty) {}

  RuntimeIdentity identity() const override { return {"priced", "1", "cpu"}; }
  std::unique_ptr<LoadedModel> load(const Model& model, const LoadOptions& options) const override {
    const auto fused = std::ranges::count(all_nodes(model.graph()), "QuickGelu", &Node::op);
    return std::make_unique<Priced>(executor_runner().load(model, options), 1 + penalty_ * fused);
  }

 private:
  struct Priced final : LoadedModel {
    Priced(std::unique_ptr<LoadedModel> real, double seconds)
        : real(std::move(real)), seconds(seconds) {}
    RunOutputs run(const NamedTensors& feeds, const RunControl& control) override {
      return real->run(feeds, control);
    }
    std::vector<double> time_runs(const NamedTensors& /*feeds*/, int64_t count) override {
      std::vector<double> times(count, seconds);
      return times;
    }
    int threads() const override { return 1; }
    int64_t peak_bytes() override { return 0; }

    std::unique_ptr<LoadedModel> real;
    double seconds;
  };

  double penalty_;
};

std::vector<std::string> skipped_after_tuning(double penalty, bool is_acceptable = true) {
  const Model model = parse_model(R"(<ir_version: 8, opset_import: ["": 17]>
    g (float[n,4] x) => (float[n,4] y) { s = Sigmoid(x)  y = Mul(x, s) })");
  const PricedRunner runner(penalty);
  PipelineOptions options;
  const Tuning tuning = tune(model, options, {}, {.runtime = &runner},
                             [&](const RewrittenModel&) { return is_acceptable; });
  CHECK(tuning.flags() == (options.skip.empty() ? "" : "--skip silu"));
  return options.skip;
}

TEST_CASE("tuning keeps an alternative that is clearly faster") {
  CHECK(skipped_after_tuning(0.5) == std::vector<std::string>{"silu"});
}

TEST_CASE("tuning keeps the default against a slower, an equal or an unacceptable alternative") {
  CHECK(skipped_after_tuning(-0.5).empty());
  CHECK(skipped_after_tuning(0.01).empty());
  CHECK(skipped_after_tuning(0.5, /*is_acceptable=*/false).empty());
}

}  // namespace
}  // namespace onnx_opt
