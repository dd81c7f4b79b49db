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

/// The first step of `actual` that is off by more than `leniency` times what rounding explains, or
/// by more than the user's own bounds.
std::optional<StepFault> first_faulty_step(const Model& expected, const Recording& recording,
                                           const Model& actual, const Counterparts& counterparts,
                                           const NamedTensors& feeds, const VerifyOptions& options,
                                           double leniency = 1);

/// Records what `expected` computes under names that `actual` has too.
Recording record_shared_results(const Model& expected, const Model& actual,
                                const NamedTensors& feeds, const VerifyOptions& options);
Counterparts counterparts_by_name(const Recording& recording, const Model& actual);

}  // namespace onnx_opt
