#pragma once

// The one spelling of a layer normalization that ONNX Runtime fuses on loading. Its kernel takes
// the variance in one pass and loses the digits of values far from 0, so a model that has this
// spelling never had them, and any other must keep them.

#include <string>
#include <unordered_set>

#include "ir/graph.hpp"

namespace onnx_opt {

/// Whether `root` is the Sqrt of (x - mean) / Sqrt(ReduceMean(Pow(x - mean, 2)) + epsilon), with a
/// vector's Mul and Add after it and no other reader of any step. Needs no shapes.
bool has_runtime_spelling(const Node& root);

/// The names of the results of such roots.
using NormRoots = std::unordered_set<std::string>;
/// Ask before any rewrite, since cleaning up can bring a normalization into that spelling.
NormRoots norms_fused_on_loading(const Graph& graph);

}  // namespace onnx_opt
