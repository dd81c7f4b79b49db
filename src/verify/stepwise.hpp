#pragma once

// A deep graph, a quantizer or an ArgMax can turn a rounding error into a difference of any size.
// To tell that from a fault, a model is run one step at a time: each result that it shares with the
// expected model is compared, and then replaced by the expected one. No error outlives its step.

#include <optional>
#include <unordered_map>

#include "verify/recording.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// For results of a model, the index of their counterpart in a recording of the expected model.
using Counterparts = std::unordered_map<const Value*, size_t>;

struct StepFault {
  /// Both are null if the model did not run, or if no one result is at fault.
  const Value* expected = nullptr;
  const Value* actual = nullptr;
  std::string problem;
};

struct StepCheck {
  /// The first step that is off.
  std::optional<StepFault> fault;
  /// Of the results up to there.
  double largest_relative_error = 0;
};

/// How far a step may be off, unless the user has set bounds.
struct StepLimits {
  /// Times the rounding error that is usual for its types.
  double leniency = 1;
  /// Whether to allow for what its own arithmetic makes of a rounding error. Only for short steps:
  /// a long one may make anything of it.
  bool measures_noise = false;
};

/// Holds each step of `actual` to `recording`, which is of `expected` on the trial's feeds.
StepCheck check_steps(const Model& expected, const Recording& recording, const Model& actual,
                      const Counterparts& counterparts, const Trial& trial,
                      const VerifyOptions& options, const StepLimits& limits = {});

/// Two models in which equal names mean equal content, made ready to be compared on one trial.
struct SharedSteps {
  SharedSteps(const Model& expected_model, const Model& actual_model, const Trial& trial,
              const VerifyOptions& options);

  /// Both with the branches that the trial takes inlined.
  Model expected;
  Model actual;
  /// What `expected` computes under names that `actual` has too.
  Recording recording;
  Counterparts counterparts;
};

}  // namespace onnx_opt
