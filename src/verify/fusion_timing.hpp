#pragma once

#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// Times each of `details.fusions` in both models, as a small model of its own with warm weights.
void time_fusions(const Model& original, const Model& rewritten, const VerifyOptions& options,
                  RewriteDetails& details);

}  // namespace onnx_opt
