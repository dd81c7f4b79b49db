#pragma once

// Inline SVG for the HTML reports, styled by html_page().

#include <span>
#include <string>

#include "rewrite/journal.hpp"
#include "verify/diff.hpp"

namespace onnx_opt {

/// The nodes, which are in running order, from top to bottom, with the values that they read.
std::string subgraph_drawing(std::span<const NodeRecord> nodes, bool are_new);

/// The error of each float result that both models have, in running order. Empty if there is none.
std::string error_drawing(std::span<const DiffLine> lines);

}  // namespace onnx_opt
