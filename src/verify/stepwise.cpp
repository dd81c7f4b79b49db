#include "verify/stepwise.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "ir/cloner.hpp"
#include "runner/executor_runner.hpp"
#include "verify/branches.hpp"
#include "verify/draws.hpp"
#include "verify/jitter.hpp"
#include "verify/model_run.hpp"
#include "verify/region.hpp"

namespace onnx_opt {
namespace {

/// Noise is a root mean square, and the worst of many elements lies far above that.
constexpr double kNoiseMargin = 10;
/// The kernels of Erf and Tanh are right to a few last bits, not to one.
constexpr double kCancelledMargin = 4;

/// For each recorded result, the largest rounding on the way from the shared results before it.
std::vector<double> step_tolerances(const Recording& recording, const Counterparts& counterparts,
                                    double least) {
  std::vector<bool> is_shared(recording.results.size());
  for (const auto& [value, index] : counterparts) is_shared[index] = true;
  std::vector<double> tolerances;
  for (const RecordedResult& result : recording.results) {
    double tolerance = std::max(result.rounding, least);
    if (const Node* producer = result.value->producer()) {
      for (const Value* input : producer->inputs()) {
        const auto index = recording.find(input);
        if (index && !is_shared[*index]) tolerance = std::max(tolerance, tolerances[*index]);
      }
    }
    tolerances.push_back(tolerance);
  }
  return tolerances;
}

class StepChecker {
 public:
  StepChecker(const Model& expected, const Recording& recording, const Counterparts& counterparts,
              const Trial& trial, const VerifyOptions& options, const StepLimits& limits)
      : expected_(expected),
        recording_(recording),
        counterparts_(counterparts),
        trial_(trial),
        options_(options),
        leniency_(limits.leniency),
        // A runtime does not show the types that lie between two shared results.
        tolerances_(step_tolerances(
            recording, counterparts,
            step_tolerance(
                coarser_type(DType::Double, options.runtime ? trial.precision : DType::Double)))),
        noise_(limits.measures_noise ? step_noise(expected, recording, trial.feeds, options)
                                     : std::vector<StepNoise>(tolerances_.size())) {}

  StepCheck run(const Model& actual) {
    try {
      const NamedTensors outputs = options_.runtime ? run_cut_up(actual) : run_by_nodes(actual);
      if (!fault_) check_outputs(actual, outputs);
    } catch (const Error& error) {
      fault_ = {.problem = error.what()};
    }
    return {fault_, largest_error_};
  }

 private:
  NamedTensors run_by_nodes(const Model& actual) {
    Session session(actual, session_options(load_options(options_)));
    session.start(trial_.feeds);
    while (const Node* node = session.next()) {
      const std::vector<Tensor> tensors = session.step();
      for (size_t index = 0; index < tensors.size(); ++index) {
        const auto counterpart = counterparts_.find(node->output(index));
        if (counterpart == counterparts_.end()) continue;
        check(counterpart->second, *node->output(index), tensors[index]);
        if (fault_) return {};
        session.overwrite(*node->output(index), recording_.results[counterpart->second].tensor);
      }
    }
    return session.finish();
  }

  /// A runtime takes whole models. In this one each shared result is an output, and its readers
  /// take an input in its place.
  NamedTensors run_cut_up(const Model& actual) {
    Model cut = empty_like(actual);
    Cloner cloner;
    cloner.copy_graph(actual.graph(), cut.graph());
    NamedTensors feeds = trial_.feeds;
    std::vector<std::pair<const Value*, std::string>> probes;
    for (const Value* value : results_of(actual)) {
      const auto counterpart = counterparts_.find(value);
      if (counterpart == counterparts_.end()) continue;
      const Tensor& tensor = recording_.results[counterpart->second].tensor;
      feeds.push_back({cut.scope().fresh_name("given " + value->name), tensor});
      Value* given = cut.graph().add_input({.name = feeds.back().name,
                                            .dtype = tensor.dtype(),
                                            .axes = std::vector<DeclaredAxis>(tensor.rank())});
      Graph::replace_uses(*cloner.find(value), *given);
      probes.emplace_back(value, add_probe(*cloner.find(value)));
    }
    NamedTensors outputs =
        RunnableModel(cut, options_).run(feeds, {.time_limit = trial_.time_limit()}).tensors;
    const auto named = tensors_by_name(outputs);
    for (const auto& [value, name] : probes) {
      check(counterparts_.at(value), *value, *named.at(name));
    }
    return outputs;
  }

  void check_outputs(const Model& actual, const NamedTensors& outputs) {
    const auto named = tensors_by_name(outputs);
    std::unordered_map<std::string_view, const Value*> wanted;
    for (const Port& port : expected_.graph().outputs()) wanted[port.name] = port.value;
    for (const Port& port : actual.graph().outputs()) {
      const auto value = wanted.find(port.name);
      const auto index = value == wanted.end() ? std::nullopt : recording_.find(value->second);
      if (index && named.contains(port.name)) check(*index, *port.value, *named.at(port.name));
    }
    for (const auto& [name, part] : recording_.output_parts) {
      if (fault_ || !named.contains(name)) continue;
      const double usual = step_tolerance(coarser_type(part.dtype(), trial_.precision));
      judge(part, *named.at(name), usual, {}, {.problem = name});
    }
  }

  void check(size_t index, const Value& actual, const Tensor& tensor) {
    if (fault_) return;
    const RecordedResult& expected = recording_.results[index];
    judge(expected.tensor, tensor, tolerances_[index], noise_[index],
          {expected.value, &actual, expected.value->name});
    expected.tensor.release_pages();
  }

  /// `place` has the result's name for its problem.
  void judge(const Tensor& expected, const Tensor& actual, double usual, const StepNoise& noise,
             StepFault place) {
    Tolerance tolerance = tolerance_for(expected.dtype(), options_);
    if (!options_.rtol) {
      const double own = std::max(usual, kNoiseMargin * noise.share);
      // A step may be held to a tighter share of the tensor's scale than an output, but a slice of
      // it gets just what it would as an output.
      tolerance.slice_margin *= std::max(tolerance.relative / own, 1.0);
      tolerance.relative = own * leniency_;
    }
    if (!options_.atol)
      tolerance.absolute = std::max(tolerance.absolute, kCancelledMargin * noise.of_cancelled);
    const Comparison comparison = compare(expected, actual, tolerance);
    largest_error_ = std::max(largest_error_, comparison.relative_error);
    if (comparison.agreement != Agreement::Different) return;
    place.problem = text("'{}' {}", place.problem, comparison.problem);
    fault_ = std::move(place);
  }

  const Model& expected_;
  const Recording& recording_;
  const Counterparts& counterparts_;
  const Trial& trial_;
  const VerifyOptions& options_;
  double leniency_;
  std::vector<double> tolerances_;
  std::vector<StepNoise> noise_;
  std::optional<StepFault> fault_;
  double largest_error_ = 0;
};

}  // namespace

StepCheck check_steps(const Model& expected, const Recording& recording, const Model& actual,
                      const Counterparts& counterparts, const Trial& trial,
                      const VerifyOptions& options, const StepLimits& limits) {
  if (!recording.problem.empty()) return {StepFault{.problem = recording.problem}};
  return StepChecker(expected, recording, counterparts, trial, options, limits).run(actual);
}

SharedSteps::SharedSteps(const Model& expected_model, const Model& actual_model, const Trial& trial,
                         const VerifyOptions& options)
    : expected(with_branches_inlined(expected_model, trial.feeds, options, "before")) {
  const std::optional<Model> redrawn = with_same_draws(expected_model, actual_model);
  actual = with_branches_inlined(redrawn ? *redrawn : actual_model, trial.feeds, options, "after");
  const auto names = values_by_name(actual);
  recording = record_run(expected, trial.feeds, options, [&](const Value& value) {
    return value.is_output() || (names.contains(value.name) && !is_computed_weight(value));
  });
  for (size_t index = 0; index < recording.results.size(); ++index) {
    const RecordedResult& result = recording.results[index];
    const auto found = names.find(result.value->name);
    if (result.tensor && found != names.end()) counterparts[found->second] = index;
  }
}

}  // namespace onnx_opt
