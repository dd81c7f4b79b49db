#include "verify/checker.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.hpp"
#include "verify/blind_spots.hpp"

namespace onnx_opt {
namespace {

/// With no difference in the outputs to back it, a faulty step needs stronger evidence.
constexpr double kUnpromptedLeniency = 10;

bool is_all_nan(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) || !is_readable(tensor.dtype())) return false;
  for (int64_t index = 0; index < tensor.size(); ++index) {
    if (!std::isnan(tensor.double_at(index))) return false;
  }
  return tensor.size() > 0;
}

std::vector<std::string> uncompared_outputs(const std::vector<Trial>& trials) {
  std::vector<std::string> phrases;
  for (size_t index = 0; index < trials.front().outputs.size(); ++index) {
    const auto& [name, first] = trials.front().outputs[index];
    const auto is_nan_in = [&](const Trial& trial) {
      return is_all_nan(trial.outputs[index].tensor);
    };
    if (!first) {
      phrases.push_back(text("output '{}', which is not a tensor", name));
    } else if (std::ranges::all_of(trials, is_nan_in)) {
      phrases.push_back(text("output '{}', which was NaN on every input", name));
    }
  }
  return phrases;
}

}  // namespace

Tolerance tolerance_for(DType type, const VerifyOptions& options) {
  const Tolerance usual = default_tolerance(type);
  return {options.rtol.value_or(usual.relative), options.atol.value_or(usual.absolute)};
}

TrialResult compare_outputs(const Trial& trial, const NamedTensors& outputs, DType precision,
                            const VerifyOptions& options, bool may_lack_outputs) {
  std::unordered_map<std::string_view, const Tensor*> named;
  for (const auto& [name, tensor] : outputs) named[name] = &tensor;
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

bool may_be_amplified_rounding(const TrialResult& result, const VerifyOptions& options) {
  return !result.problem.empty() && !result.outputs.empty() && !options.rtol && !options.atol;
}

void excuse_rounding(TrialResult& result, const StepCheck& steps) {
  if (steps.fault) return;
  result.problem.clear();
  result.step_error = steps.largest_relative_error;
  result.amplifies_rounding = true;
}

Verification sum_up(std::vector<TrialResult> results, const Trials& trials) {
  Verification verification{.status = VerificationStatus::Passed,
                            .trials = std::move(results),
                            .remarks = trials.remarks};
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

Verification Checker::check(const Model& actual) const {
  return check_trials(actual, 0, trials_.trials.size());
}

bool Checker::passes(const Model& actual, size_t trial_index) const {
  return check_trials(actual, trial_index, trial_index + 1).status != VerificationStatus::Failed;
}

Verification Checker::check_trials(const Model& actual, size_t first, size_t end) const {
  const std::optional<Model> redrawn = with_same_draws(expected_, actual);
  const Model& model = redrawn ? *redrawn : actual;
  std::unique_ptr<LoadedModel> loaded;
  std::vector<TrialResult> results;
  for (size_t index = first; index < end; ++index) {
    if (end - first > 1) report_progress(options_, "verifying at " + trial(index).sizes);
    try {
      if (!loaded) loaded = runner_of(options_).load(model, load_options(options_));
      results.push_back(check_trial(model, *loaded, index));
    } catch (const Error& error) {
      results.push_back({.sizes = trial(index).sizes,
                         .from_user = trial(index).from_user,
                         .problem = text("the model no longer runs: {}", error.what())});
    }
    if (!results.back().problem.empty()) break;
  }
  return sum_up(std::move(results), trials_);
}

TrialResult Checker::check_trial(const Model& actual, LoadedModel& loaded, size_t index) const {
  const Trial& current = trial(index);
  TrialResult result = compare_outputs(current, loaded.run(current.feeds).tensors,
                                       current.precision, options_, may_lack_outputs_);
  const auto step_by_step = [&](double leniency) {
    const Recording recording = record_shared_results(expected_, actual, current.feeds, options_);
    return check_steps(expected_, recording, actual, counterparts_by_name(recording, actual),
                       current.feeds, options_, leniency);
  };
  if (may_be_amplified_rounding(result, options_)) {
    excuse_rounding(result, step_by_step(1));
  } else if (result.problem.empty() && index == 0 && !options_.rtol && !options_.atol &&
             outputs_can_hide_faults(expected_, actual, current, result)) {
    if (const auto fault = step_by_step(kUnpromptedLeniency).fault) result.problem = fault->problem;
  }
  return result;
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

Verification verify_models(const Model& expected, const Model& actual,
                           const VerifyOptions& options) {
  Trials trials = run_trials(expected, options);
  if (trials.trials.empty()) return {.reason = trials.problem};
  return Checker(expected, std::move(trials), options).check(actual);
}

}  // namespace onnx_opt
