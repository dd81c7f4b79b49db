#pragma once

#include <span>
#include <string>

#include "passes/rule_file.hpp"
#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// Throws Error.
FileRules read_rule_files(std::span<const std::string> paths);

/// rewrite_and_verify(), with each custom operator that a rule makes taken to compute its `_from`.
CheckedRewrite verify_by_definitions(const Model& original, const Pipeline& pipeline,
                                     const FileRules& rules, const VerifyOptions& options);

}  // namespace onnx_opt
