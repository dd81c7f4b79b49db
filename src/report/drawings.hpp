#pragma once

// Inline SVG for the HTML reports, styled by html_page().

#include <span>
#include <string>

#include "rewrite/journal.hpp"

namespace onnx_opt {

/// The nodes that a rewrite removed beside those that it added. The values that they read are
/// letters, the same on both sides.
std::string rewrite_drawing(const AppliedRewrite& rewrite);

struct ErrorPoint {
  std::string op;
  std::string name;
  double error = 0;
  /// Whether it stands out in another colour.
  bool is_marked = false;
};

/// From the inputs to the outputs, on a logarithmic scale that reaches at least from 10^`lowest` to
/// 10^`highest`. `points` is not empty.
std::string error_drawing(std::span<const ErrorPoint> points, int lowest, int highest);

}  // namespace onnx_opt
