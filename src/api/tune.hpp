#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "passes/pipeline.hpp"
#include "report/tuning.hpp"
#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// Throws Error if a name is unknown, or in both lists.
Target with_preferences(Target target, std::span<const std::string> prefer,
                        std::span<const std::string> avoid);
/// Those that neither list settles.
std::vector<std::string> open_preferences(std::span<const std::string> prefer,
                                          std::span<const std::string> avoid);

/// Times the model with each of `preferences` reversed, and without each rule that fuses
/// or regroups, one change at a time. A change that is clearly faster stays in `options`, unless
/// `is_acceptable` turns its result down. Throws Error if the default output cannot be timed.
Tuning tune(const Model& input, PipelineOptions& options, std::span<const std::string> preferences,
            const VerifyOptions& timing,
            const std::function<bool(const RewrittenModel&)>& is_acceptable);

}  // namespace onnx_opt
