#pragma once

// How much a model amplifies rounding is measured by adding some and watching the results.

#include <vector>

#include "verify/recording.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// The distance from 1 to the next number of a float type.
double unit_roundoff(DType type);

/// How a result moves when every result since the kept ones before it is off in the last bit.
struct StepNoise {
  /// As a share of its length.
  double share = 0;
  /// The most that an element moves whose digits have all cancelled, as in 1 + erf(-5).
  double of_cancelled = 0;
};

/// For each kept result of `recording`, which is of `model`. None moves if the executor cannot run
/// the model.
std::vector<StepNoise> step_noise(const Model& model, const Recording& recording,
                                  const NamedTensors& feeds, const VerifyOptions& options);

/// The largest Comparison::relative_error of the trial's outputs when its feeds and the small
/// weights of `model` are off by as much as one step may be.
double output_sensitivity(const Model& model, const Trial& trial, const VerifyOptions& options);

}  // namespace onnx_opt
