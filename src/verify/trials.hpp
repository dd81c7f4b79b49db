#pragma once

#include <string>
#include <vector>

#include "runner/executor_runner.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

/// Feeds on which a model has run, and what it made of them.
struct Trial {
  NamedTensors feeds;
  NamedTensors outputs;
  std::string sizes;
  bool from_user = false;
  /// The float type in which the model did most of its work.
  DType precision = DType::Undefined;
};

struct Trials {
  std::vector<Trial> trials;
  std::vector<std::string> remarks;
  /// Why there is no trial, and the node of the main graph that failed, if one did.
  std::string problem;
  const Node* failed_node = nullptr;
  /// Whether the problem is something that the executor lacks.
  bool is_unsupported = false;
};

/// Runs `model` on the user's feeds and on generated ones: two sets if it is costly, more if it is
/// cheap. Throws Error if it rejects the user's.
Trials run_trials(const Model& model, const VerifyOptions& options);

/// The first of run_trials() alone.
Trials run_first_trial(const Model& model, const VerifyOptions& options);

/// Runs `model` once, at the smallest sizes at which its kernels' times mean something.
Trials run_timing_trial(const Model& model, const VerifyOptions& options);

const Runner& runner_of(const VerifyOptions& options);
/// For models that run a few times and should stay small.
LoadOptions load_options(const VerifyOptions& options);

/// Runs the model and tells which float type most of the computed elements had.
NamedTensors run_noting_precision(LoadedModel& model, const NamedTensors& feeds, DType& precision);

void report_progress(const VerifyOptions& options, std::string_view step);

}  // namespace onnx_opt
