#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt::ops {

/// Those of a product, a convolution, a recurrent layer or a fused attention, whose hidden scores
/// count too; 0 for any other node. Absent unless the shapes that decide it are numbers.
std::optional<double> multiply_adds(const Node& node);

}  // namespace onnx_opt::ops
