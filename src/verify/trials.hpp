#pragma once

#include <memory>
#include <string>
#include <vector>

#include "verify/branches.hpp"
#include "verify/model_run.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

class BranchTrials;

/// Feeds on which a model has run, and what it made of them.
struct Trial {
  NamedTensors feeds;
  NamedTensors outputs;
  std::string sizes;
  bool from_user = false;
  /// The float type in which the model does most of its work.
  DType precision = DType::Undefined;
  double seconds = 0;

  /// After how many seconds another model's run on these feeds counts as a hang.
  double time_limit() const { return 10 + 50 * seconds; }
};

struct Trials {
  std::vector<Trial> trials;
  std::vector<std::string> remarks;
  std::vector<PinnedAxis> pinned_axes;
  /// Why there is no trial, and the node of the main graph that failed, if one did.
  std::string problem;
  const Node* failed_node = nullptr;
  /// Whether the problem is one that no other feeds would solve, such as a missing operator.
  bool is_unsupported = false;
  /// Refers to the model. May be null.
  std::shared_ptr<BranchTrials> branch_trials;

  /// Adds a trial if `coverage`, which is of any model of the same function, has gaps and there is
  /// one to add.
  bool extend(const BranchCoverage& coverage);
};

/// Runs `model` on the user's feeds and on generated ones: two sets if it is costly, more if it is
/// cheap, and what it takes to reach its branches and thresholds. Throws Error if it rejects the
/// user's.
Trials run_trials(const Model& model, const VerifyOptions& options);

/// The user's feeds, or else the first of run_trials() and one for the other branch of an If.
Trials run_first_trials(const Model& model, const VerifyOptions& options);

/// Likewise, generated at the smallest sizes at which the kernels' times mean something.
Trials run_timing_trials(const Model& model, const VerifyOptions& options);

}  // namespace onnx_opt
