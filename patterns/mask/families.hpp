#pragma once

#include "rewrite/rule.hpp"

namespace onnx_opt {

/// Gathers and scatters whose indices only count positions.
void add_grid_rules(Rules& rules);
/// Masks that are the same everywhere, or a triangle.
void add_triangle_rules(Rules& rules);
/// Softmax, and what comes just before it.
void add_softmax_rules(Rules& rules);
/// What exporters put after a Softmax for rows that are hidden whole.
void add_guard_rules(Rules& rules);

}  // namespace onnx_opt
