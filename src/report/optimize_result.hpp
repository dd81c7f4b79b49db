#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "diff/rewrite_details.hpp"
#include "precision/precision.hpp"
#include "profile/arithmetic.hpp"
#include "profile/timing.hpp"
#include "report/tuning.hpp"
#include "rewrite/journal.hpp"
#include "target/release.hpp"
#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// A model before or after optimization.
struct ModelSummary {
  std::string path;
  /// On disk, external data included; 0 if not known.
  int64_t bytes = 0;
  int64_t opset = 0;
  /// See count_operators().
  std::vector<std::pair<std::string, int64_t>> operators;

  int64_t nodes() const;
};

/// One --require.
struct RequirementResult {
  /// As the user wrote it.
  std::string requirement;
  bool met = false;
  /// What was found instead, as in "2 of 12 attention blocks are unfused".
  std::string detail;
};

/// Everything that the reports of one optimization show.
struct OptimizeResult {
  ModelSummary before;
  ModelSummary after;
  /// Whether after.path was written.
  bool written = false;
  /// As --target spells it.
  std::string target;
  Journal journal;
  Verification verification;
  std::vector<RolledBack> rolled_back;
  /// Only the HTML report needs these; see measure_rewrites().
  RewriteDetails details;
  std::vector<RequirementResult> requirements;
  /// The caller's own. Roll-backs and partial checks are warned of without being listed here.
  std::vector<std::string> warnings;
  /// Why the run stopped early, if it did.
  std::string error;
  double seconds = 0;
  /// Only with a runtime.
  std::optional<SpeedUp> speed_up;
  /// Absent if the run stopped before it had an output.
  std::optional<NeededRelease> oldest_release;
  std::optional<Tuning> tuning;
  /// Of the input, then of the output.
  std::optional<Arithmetic> arithmetic;
  /// Only if the precision was lowered. `verification` is then of the model before that.
  std::optional<PrecisionResult> precision;
};

struct AttentionCount {
  int64_t fused = 0;
  /// Softmaxes between two products that are still in the graph.
  int64_t unfused = 0;
};
AttentionCount count_attention(const Journal& journal);
/// Whether blocks are unfused only because the target has no operator for them.
bool leaves_attention_to_engine(const Journal& journal);

/// All that deserves a warning, as sentences: roll-backs, a partial check, and `result.warnings`.
std::vector<std::string> all_warnings(const OptimizeResult& result);

}  // namespace onnx_opt
