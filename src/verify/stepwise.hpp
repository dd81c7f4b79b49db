#pragma once

// A deep graph, a quantizer or an ArgMax can turn a rounding error into a difference of any size.
// To tell that from a fault, a model is run one step at a time: each result that it shares with the
// expected model is compared, and then replaced by the expected one. No error outlives its step.

#include <optional>
#include <unordered_map>

#include "verify/recording.hpp"

namespace onnx_opt {

/// For results of a model, the index of their counterpart in a recording of the expected model.
using Counterparts = std::unordered_map<const Value*, size_t>;

struct StepFault {
  /// Both are null if the model did not run.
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

/// Holds each step of `actual` to `leniency` times what rounding explains, or to the user's bounds.
StepCheck check_steps(const Model& expected, const Recording& recording, const Model& actual,
                      const Counterparts& counterparts, const NamedTensors& feeds,
                      const VerifyOptions& options, double leniency = 1);

/// Records what `expected` computes under names that `actual` has too.
Recording record_shared_results(const Model& expected, const Model& actual,
                                const NamedTensors& feeds, const VerifyOptions& options);
Counterparts counterparts_by_name(const Recording& recording, const Model& actual);

}  // namespace onnx_opt
