#pragma once

#include "rewrite/rule.hpp"

namespace onnx_opt {

Rule inline_known_if();
/// Runtimes refuse to load a subgraph that contradicts the shapes they can see, even if it never
/// runs, and rewriting lets them see more.
Rules unfit_subgraph_rules();

}  // namespace onnx_opt
