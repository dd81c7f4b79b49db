#include "verify/checker.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "verify/blind_spots.hpp"
#include "verify/branches.hpp"
#include "verify/draws.hpp"
#include "verify/jitter.hpp"
#include "verify/model_run.hpp"

namespace onnx_opt {
namespace {

/// With no difference in the outputs to back it, a faulty step needs stronger evidence.
constexpr double kUnpromptedLeniency = 10;
/// One sample of how far rounding moves the outputs may fall well short of the next.
constexpr double kSensitivityMargin = 10;

bool is_all_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) || !is_readable(tensor.dtype())) return false;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (!std::isnan(tensor.double_at(index))) return false;
  }
  return tensor.size() > 0;
}

std::vector<std::string> uncompared_outputs(const std::vector<Trial>& trials) {
  std::unordered_set<std::string_view> compared;
  for (const Trial& trial : trials) {
    for (const auto& [name, tensor] : trial.outputs) {
      if (tensor && !is_all_nan(tensor)) compared.insert(name);
    }
  }
  std::vector<std::string> phrases;
  for (const auto& [name, tensor] : trials.front().outputs) {
    if (compared.contains(name)) continue;
    phrases.push_back(
        text("output '{}', which {}", name, tensor ? "was NaN on every input" : "cannot be read"));
  }
  return phrases;
}

}  // namespace

Tolerance tolerance_for(DType type, const VerifyOptions& options) {
  Tolerance tolerance = default_tolerance(type);
  if (options.rtol) tolerance.relative = *options.rtol;
  if (options.atol) tolerance = {.relative = tolerance.relative, .absolute = *options.atol};
  return tolerance;
}

TrialResult compare_outputs(const Trial& trial, const NamedTensors& outputs, DType precision,
                            const VerifyOptions& options, bool may_lack_outputs) {
  const auto named = tensors_by_name(outputs);
  TrialResult result{.sizes = trial.sizes, .from_user = trial.from_user};
  for (const auto& [name, expected] : trial.outputs) {
    const auto found = named.find(name);
    if (found == named.end() && may_lack_outputs) continue;
    const Tolerance tolerance = tolerance_for(coarser_type(expected.dtype(), precision), options);
    Comparison comparison = found == named.end() ? incomparable("is missing")
                                                 : compare(expected, *found->second, tolerance);
    if (comparison.agreement == Agreement::Different && result.problem.empty()) {
      result.problem = text("output '{}' {}", name, comparison.problem);
    }
    result.outputs.push_back({name, std::move(comparison)});
  }
  return result;
}

double largest_relative_error(const TrialResult& result) {
  double largest = 0;
  for (const OutputCheck& output : result.outputs) {
    largest = std::max(largest, output.comparison.relative_error);
  }
  return largest;
}

bool is_within_reach_of_rounding(const TrialResult& result, const Model& expected,
                                 const Trial& trial, const VerifyOptions& options) {
  return !options.runtime || largest_relative_error(result) <=
                                 kSensitivityMargin * output_sensitivity(expected, trial, options);
}

bool may_be_amplified_rounding(const TrialResult& result, const VerifyOptions& options) {
  return !result.problem.empty() && !result.outputs.empty() && !options.rtol && !options.atol;
}

void excuse_rounding(TrialResult& result, const StepCheck& steps) {
  if (steps.fault) return;
  result.problem.clear();
  result.step_error = steps.largest_relative_error;
  result.amplifies_rounding = true;
}

Verification sum_up(std::vector<TrialResult> results, const Trials& trials,
                    const BranchCoverage& coverage, const VerifyOptions& options) {
  Verification verification{.status = VerificationStatus::Passed,
                            .trials = std::move(results),
                            .pinned_axes = trials.pinned_axes,
                            .remarks = trials.remarks};
  if (options.runtime) verification.runtime = options.runtime->identity();
  for (const TrialResult& trial : verification.trials) {
    for (const auto& [name, comparison] : trial.outputs) {
      verification.max_error = std::max(verification.max_error, comparison.error);
      verification.max_relative_error =
          std::max(verification.max_relative_error, comparison.relative_error);
    }
    if (!trial.problem.empty() && verification.status != VerificationStatus::Failed) {
      verification.status = VerificationStatus::Failed;
      verification.reason = text("{} ({})", trial.problem, trial.sizes);
    }
  }
  if (verification.status == VerificationStatus::Failed) return verification;
  if (std::ranges::any_of(verification.trials, &TrialResult::amplifies_rounding)) {
    verification.remarks.emplace_back(
        "This model amplifies rounding errors, so its outputs moved by more than the usual "
        "tolerance. Each step agrees when both models give it the same operands.");
  }
  if (auto remark = coverage.remark()) verification.remarks.push_back(std::move(*remark));
  verification.unchecked = uncompared_outputs(trials.trials);
  if (!verification.unchecked.empty()) {
    verification.status = VerificationStatus::Partial;
    verification.reason = "not every output could be compared";
  }
  return verification;
}

Checker::Checker(const Model& expected, Trials trials, const VerifyOptions& options,
                 bool may_lack_outputs)
    : expected_(expected),
      trials_(std::move(trials)),
      options_(options),
      may_lack_outputs_(may_lack_outputs) {}

Verification Checker::check(const Model& actual, const Appeal& appeal) {
  const std::optional<Model> redrawn = with_same_draws(expected_, actual);
  const Model& model = redrawn ? *redrawn : actual;
  RunnableModel runnable(model, options_);
  BranchCoverage coverage(model);
  std::vector<TrialResult> results;
  for (size_t index = 0; index < trials_.trials.size() || trials_.extend(coverage); ++index) {
    report_progress(options_, "verifying at " + trial(index).sizes);
    results.push_back(run_trial(runnable, trial(index), {.on_branch = coverage.observer()}));
    if (options_.runtime) doubt_original(runnable, trial(index), results.back());
    review_steps(model, index, appeal, results.back());
    if (!results.back().problem.empty()) break;
  }
  return sum_up(std::move(results), trials_, coverage, options_);
}

TrialResult Checker::compare(const Model& actual, const Trial& trial) const {
  const std::optional<Model> redrawn = with_same_draws(expected_, actual);
  RunnableModel runnable(redrawn ? *redrawn : actual, options_);
  return run_trial(runnable, trial, {});
}

TrialResult Checker::run_trial(RunnableModel& actual, const Trial& trial,
                               RunControl control) const {
  control.time_limit = trial.time_limit();
  std::string_view stage = "loads";
  try {
    actual.load();
    stage = "runs";
    return compare_outputs(trial, actual.run(trial.feeds, std::move(control)).tensors,
                           trial.precision, options_, may_lack_outputs_);
  } catch (const Error& error) {
    return {.sizes = trial.sizes,
            .from_user = trial.from_user,
            .problem = text("the model no longer {}: {}", stage, error.what())};
  }
}

/// A runtime's optimizations may be wrong about the original and right about the rewritten model.
/// Then the original as it is written is what counts.
void Checker::doubt_original(RunnableModel& actual, const Trial& trial, TrialResult& result) {
  if (result.problem.empty() || result.outputs.empty()) return;
  Trial as_written = trial;
  try {
    as_written.outputs =
        RunnableModel(expected_, options_, /*optimizes=*/false).run(trial.feeds).tensors;
  } catch (const Error&) {
    return;
  }
  TrialResult second = run_trial(actual, as_written, {});
  if (!second.problem.empty() || is_within_reach_of_rounding(result, expected_, trial, options_)) {
    return;
  }
  result = std::move(second);
  std::string remark = text(
      "The input itself gives wrong results in {}, whose optimizations change them. The output "
      "agrees with the input as it runs there without those.",
      runtime_text(options_.runtime->identity()));
  if (std::ranges::count(trials_.remarks, remark) == 0)
    trials_.remarks.push_back(std::move(remark));
}

/// Clears the result's problem if that is only amplified rounding, and gives it one if its outputs
/// are right by luck.
void Checker::review_steps(const Model& actual, size_t index, const Appeal& appeal,
                           TrialResult& result) const {
  const Trial& current = trial(index);
  const auto step_by_step = [&](Suspicion suspicion) {
    StepCheck steps = compare_steps(expected_, actual, current, suspicion);
    if (steps.fault && appeal) steps = appeal(current, suspicion);
    return steps;
  };
  if (may_be_amplified_rounding(result, options_)) {
    excuse_rounding(result, step_by_step(Suspicion::OutputsDiffer));
  } else if (result.problem.empty() && index == 0 && !options_.rtol && !options_.atol &&
             outputs_can_hide_faults(expected_, actual, current, result)) {
    const auto fault = step_by_step(Suspicion::OutputsMayHideFaults).fault;
    if (fault) result.problem = fault->problem;
  }
}

StepCheck Checker::compare_steps(const Model& before, const Model& after, const Trial& trial,
                                 Suspicion suspicion, bool measures_noise) const {
  const bool outputs_differ = suspicion == Suspicion::OutputsDiffer;
  const SharedSteps shared(before, after, trial, options_);
  StepCheck steps =
      check_steps(shared.expected, shared.recording, shared.actual, shared.counterparts, trial,
                  options_, {outputs_differ ? 1 : kUnpromptedLeniency, measures_noise});
  if (steps.fault) {
    steps.fault->expected = steps.fault->actual = nullptr;
  } else if (outputs_differ && options_.runtime) {
    std::string problem = unexplained_difference(before, after, trial);
    if (!problem.empty()) steps.fault = {.problem = std::move(problem)};
  }
  return steps;
}

/// Empty if the outputs of two rewritings differ by no more than rounding can explain.
std::string Checker::unexplained_difference(const Model& before, const Model& after,
                                            const Trial& trial) const {
  Trial earlier = trial;
  try {
    const std::optional<Model> redrawn = with_same_draws(expected_, before);
    earlier.outputs = RunnableModel(redrawn ? *redrawn : before, options_).run(trial.feeds).tensors;
  } catch (const Error& error) {
    return error.what();
  }
  TrialResult result = compare(after, earlier);
  const bool is_explained = may_be_amplified_rounding(result, options_) &&
                            is_within_reach_of_rounding(result, expected_, trial, options_);
  return is_explained ? "" : std::move(result.problem);
}

std::string_view status_name(VerificationStatus status) {
  switch (status) {
    case VerificationStatus::Passed:
      return "passed";
    case VerificationStatus::Partial:
      return "partial";
    case VerificationStatus::Failed:
      return "failed";
    case VerificationStatus::Skipped:
      break;
  }
  return "skipped";
}

std::string runtime_text(const RuntimeIdentity& runtime) {
  return text("{} {} ({})", runtime.name, runtime.release, runtime.provider);
}

Verification verify_models(const Model& expected, const Model& actual,
                           const VerifyOptions& options) {
  Trials trials = run_trials(expected, options);
  if (trials.trials.empty()) return {.reason = trials.problem};
  return Checker(expected, std::move(trials), options).check(actual);
}

}  // namespace onnx_opt
