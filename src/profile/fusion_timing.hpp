#pragma once

#include <span>
#include <string>

#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// Times each of `fusions` in both models, as a small model of its own with warm weights.
/// Returns the sizes at which it did.
std::string time_fusions(const Model& original, const Model& rewritten,
                         const VerifyOptions& options, std::span<FusionSample> fusions);

}  // namespace onnx_opt
