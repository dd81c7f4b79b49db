#pragma once

#include <optional>
#include <vector>

#include "verify/stepwise.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// Holds rewritings of one model to what that model computed.
class Checker {
 public:
  /// With `may_lack_outputs`, only the outputs that a rewriting has are compared.
  Checker(const Model& expected, Trials trials, const VerifyOptions& options,
          bool may_lack_outputs = false);

  const Model& expected() const { return expected_; }
  const Trial& trial(size_t index) const { return trials_.trials[index]; }

  /// Stops at the first trial that fails.
  Verification check(const Model& actual) const;
  bool passes(const Model& actual, size_t trial_index) const;

 private:
  Verification check_trials(const Model& actual, size_t first, size_t end) const;
  TrialResult check_trial(const Model& actual, LoadedModel& loaded, size_t index) const;

  const Model& expected_;
  Trials trials_;
  const VerifyOptions& options_;
  bool may_lack_outputs_;
};

/// Compares outputs by name, allowing for the rounding of `precision`.
TrialResult compare_outputs(const Trial& trial, const NamedTensors& outputs, DType precision,
                            const VerifyOptions& options, bool may_lack_outputs = false);
Tolerance tolerance_for(DType type, const VerifyOptions& options);
/// Whether only numbers differ, and the user has set no bound of their own on them.
bool may_be_amplified_rounding(const TrialResult& result, const VerifyOptions& options);
/// Lets the trial pass although its outputs differ, if each of its steps is right.
void excuse_rounding(TrialResult& result, const StepCheck& steps);
/// The verdict on `results`, which are those of some of `trials`.
Verification sum_up(std::vector<TrialResult> results, const Trials& trials);

}  // namespace onnx_opt
