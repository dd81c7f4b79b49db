#pragma once

// Inline SVG for the HTML reports, styled by html_page().

#include <span>
#include <string>

#include "diff/diff.hpp"
#include "rewrite/journal.hpp"

namespace onnx_opt {

/// The nodes that a rewrite removed beside those that it added. The values that they read are
/// letters, the same on both sides.
std::string rewrite_drawing(const AppliedRewrite& rewrite);

/// The error of each float result that both models have, in running order. Empty if there is none.
std::string error_drawing(std::span<const DiffLine> lines);

}  // namespace onnx_opt
