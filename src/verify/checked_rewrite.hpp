#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/journal.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

struct RewrittenModel {
  Model model;
  Journal journal;
};

/// Rewrites a fresh copy of the original under `control`, in the same way on every call.
using Pipeline = std::function<RewrittenModel(const RewriteControl& control)>;

/// Two models with settled names that differ on `feeds`: the nodes that one rewrite touched, if
/// those show the fault by themselves.
struct Reproducer {
  Model before;
  Model after;
  NamedTensors feeds;
};

/// A rewrite that failed the check and was left out.
struct RolledBack {
  AppliedRewrite rewrite;
  /// What it did to the outputs.
  std::string problem;
  /// Null if it was left out only because others of its kind failed.
  std::shared_ptr<const Reproducer> reproducer;
  /// The folder that the caller saved the reproducer in, if it did.
  std::string reproducer_path;
};

/// One rewrite that stands for all fusions of its kind.
struct FusionSample {
  AppliedRewrite rewrite;
  size_t count = 0;
  /// The names, in the original and in the rewritten model, of its results that both compute.
  std::vector<std::pair<std::string, std::string>> results;
  /// The largest of theirs. All three are absent if later rewrites took those results away.
  std::optional<double> relative_error;
  /// The kernel time from the nearest results that both models share up to the rewrite's.
  std::optional<double> seconds_before;
  std::optional<double> seconds_after;
};

struct CheckedRewrite {
  Model model;
  Journal journal;
  Verification verification;
  std::vector<RolledBack> rolled_back;
};

/// Runs `pipeline` and verifies its result against `original`. If they differ, it finds the rewrite
/// at fault, leaves that out and starts again; the status is Failed only if that does not help. If
/// the whole model cannot run, it checks the regions that can and the status is Partial. So it is
/// if `original` fails in the runtime that the options name; the executor then does the check.
CheckedRewrite rewrite_and_verify(const Model& original, const Pipeline& pipeline,
                                  const VerifyOptions& options = {});

}  // namespace onnx_opt
