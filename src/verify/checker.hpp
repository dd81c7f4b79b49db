#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "verify/stepwise.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// Why the steps of a model are looked at.
enum class Suspicion { OutputsDiffer, OutputsMayHideFaults };

/// Has the last word on a trial whose steps differ.
using Appeal = std::function<StepCheck(const Trial&, Suspicion)>;

/// Holds rewritings of one model to what that model computed.
class Checker {
 public:
  /// With `may_lack_outputs`, only the outputs that a rewriting has are compared.
  Checker(const Model& expected, Trials trials, const VerifyOptions& options,
          bool may_lack_outputs = false);

  const Model& expected() const { return expected_; }
  const VerifyOptions& options() const { return options_; }
  const Trial& trial(size_t index) const { return trials_.trials[index]; }

  /// Stops at the first trial that fails. Adds trials while `actual` has branches that none took.
  Verification check(const Model& actual, const Appeal& appeal = {});
  /// The outputs alone.
  TrialResult compare(const Model& actual, const Trial& trial) const;
  /// Of any two rewritings of the expected model. The fault has no values.
  StepCheck compare_steps(const Model& before, const Model& after, const Trial& trial,
                          Suspicion suspicion, bool measures_noise = false) const;

 private:
  TrialResult run_trial(RunnableModel& actual, const Trial& trial, RunControl control) const;
  void doubt_original(RunnableModel& actual, const Trial& trial, TrialResult& result);
  void review_steps(const Model& actual, size_t index, const Appeal& appeal,
                    TrialResult& result) const;
  std::string unexplained_difference(const Model& before, const Model& after,
                                     const Trial& trial) const;

  const Model& expected_;
  Trials trials_;
  const VerifyOptions& options_;
  bool may_lack_outputs_;
};

/// Compares outputs by name, allowing for the rounding of `precision`.
TrialResult compare_outputs(const Trial& trial, const NamedTensors& outputs, DType precision,
                            const VerifyOptions& options, bool may_lack_outputs = false);
double largest_relative_error(const TrialResult& result);
/// Whether only numbers differ, and the user has set no bound of their own on them.
bool may_be_amplified_rounding(const TrialResult& result, const VerifyOptions& options);
/// A runtime optimizes across steps, so a fault of its own can vanish when the steps run apart.
/// There, outputs may move only about as far as rounding is seen to move those of `expected`.
bool is_within_reach_of_rounding(const TrialResult& result, const Model& expected,
                                 const Trial& trial, const VerifyOptions& options);
/// Lets the trial pass although its outputs differ, if each of its steps is right.
void excuse_rounding(TrialResult& result, const StepCheck& steps);
/// The verdict on `results`, which are those of some of `trials`.
Verification sum_up(std::vector<TrialResult> results, const Trials& trials,
                    const BranchCoverage& coverage, const VerifyOptions& options);

}  // namespace onnx_opt
