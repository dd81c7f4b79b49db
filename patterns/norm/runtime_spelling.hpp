#pragma once

// The one spelling of a layer normalization that ONNX Runtime fuses on loading. Its kernel takes
// the variance in one pass and loses the digits of values far from 0, so a model that has this
// spelling never had them, and any other must keep them.

#include <string>
#include <unordered_map>

#include "ir/graph.hpp"

namespace onnx_opt {

enum class FusedOnLoading { Never, InSomeReleases, Always };

/// It takes `root` for the Sqrt of (x - mean) / Sqrt(ReduceMean(Pow(x - mean, 2)) + epsilon), with
/// a Mul and an Add after it and no other reader of any step. Needs no shapes, and does not look
/// at element types or axes.
FusedOnLoading runtime_fusion_of(const Node& root);

/// That answer by the name of each root's result, unless it is Never.
using NormRoots = std::unordered_map<std::string, FusedOnLoading>;
/// Ask before any rewrite, since cleaning up can bring a normalization into that spelling.
NormRoots norms_fused_on_loading(const Graph& graph);

}  // namespace onnx_opt
