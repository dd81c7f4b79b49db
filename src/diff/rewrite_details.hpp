#pragma once

#include <string>
#include <vector>

#include "diff/diff.hpp"
#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// What only the HTML report shows.
struct RewriteDetails {
  /// The sizes at which results were compared, and those at which fusions were timed.
  std::string sizes;
  std::string timing_sizes;
  /// Empty if the models did not run.
  std::vector<DiffLine> side_by_side;
  std::vector<FusionSample> fusions;
};

/// Runs both models once more, result by result. Leaves the times to time_fusions().
RewriteDetails measure_rewrites(const Model& original, const Model& rewritten,
                                const Journal& journal, const VerifyOptions& options = {});

}  // namespace onnx_opt
