#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feeds/inputs.hpp"
#include "ir/model.hpp"
#include "runner/runner.hpp"
#include "verify/compare.hpp"

namespace onnx_opt {

struct VerifyOptions {
  InputOptions inputs;
  /// --rtol and --atol. When absent, each follows the types that the graph computes in.
  std::optional<double> rtol;
  std::optional<double> atol;
  /// --runtime: where the models will be deployed. Null for the built-in executor.
  const Runner* runtime = nullptr;
  /// 0 means one for each core.
  int threads = 0;
  /// See SessionOptions.
  std::function<bool(const Node&)> rounds_activations;
  /// Told what is being done, as in "verifying at batch=2, seq=7". May be empty. It may be called
  /// on another thread, but never on two at once.
  std::function<void(std::string_view)> progress;
};

/// The default for `type`, with the user's bounds in its place.
Tolerance tolerance_for(DType type, const VerifyOptions& options);

enum class VerificationStatus {
  /// Both models ran whole and agreed on every trial.
  Passed,
  /// All that was checked agreed, but not everything could be; see Verification::unchecked.
  Partial,
  Failed,
  /// Nothing was checked.
  Skipped,
};

/// "passed", "partial", "failed" or "skipped".
std::string_view status_name(VerificationStatus status);

/// "onnxruntime 1.20.1 (cpu)"
std::string runtime_text(const RuntimeIdentity& runtime);

struct OutputCheck {
  std::string name;
  Comparison comparison;
};

/// Both models, run on one set of feeds.
struct TrialResult {
  /// See sizes_text().
  std::string sizes;
  bool from_user = false;
  std::vector<OutputCheck> outputs;
  /// Why the trial failed; empty if it passed.
  std::string problem;
  /// The outputs differ, but only because the model amplifies rounding errors: each step agrees.
  bool amplifies_rounding = false;
  /// If so, the largest Comparison::relative_error of a step.
  double step_error = 0;
};

/// An input axis that is declared dynamic, but with which the original runs at one size only.
struct PinnedAxis {
  /// Its name, or else as in "x[1]".
  std::string axis;
  int64_t size = 0;
  /// What went wrong at another size, with the node.
  std::string reason;
};

struct Verification {
  VerificationStatus status = VerificationStatus::Skipped;
  /// Why the status is not Passed, as a phrase.
  std::string reason;
  /// Absent if only the built-in executor was used.
  std::optional<RuntimeIdentity> runtime;
  std::vector<TrialResult> trials;
  /// The largest Comparison::error and Comparison::relative_error of all outputs and trials.
  double max_error = 0;
  double max_relative_error = 0;
  /// How many rewrites lie in the regions that were checked, if the whole model cannot run.
  size_t regions_checked = 0;
  /// What a partial check left out, one phrase each.
  std::vector<std::string> unchecked;
  std::vector<PinnedAxis> pinned_axes;
  /// Converted feeds, roundings that flipped and the like, as sentences.
  std::vector<std::string> remarks;
};

/// Feeds for timing: the user's first if there are any, otherwise generated at an everyday size (a
/// batch of 1, no padding) on which the model has been seen to run. Throws Error if none is found.
NamedTensors typical_feeds(const Model& model, const VerifyOptions& options);

/// Runs a model and a rewriting of it on the user's feeds and on generated ones, and compares them.
/// The status is Skipped if `expected` cannot run. Throws Error if the user's feeds do not fit it.
/// For models whose equal names need not mean equal content, see diff_models().
Verification verify_models(const Model& expected, const Model& actual,
                           const VerifyOptions& options = {});

}  // namespace onnx_opt
