#pragma once

// The families that make up finishing_rules().

#include "rewrite/rule.hpp"

namespace onnx_opt {

/// Operators of ONNX Runtime that take in a residual or a bias.
void add_residual_rules(Rules& rules);
/// Standard operators that do the work of several: Gemm, Split and BatchNormalization.
void add_grouping_rules(Rules& rules);

}  // namespace onnx_opt
