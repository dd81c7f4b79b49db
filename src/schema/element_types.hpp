#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// The element type of an input that a standard operator does not take at the node's opset.
std::optional<DType> refused_input_type(const Node& node);

/// Which of a node's float32 inputs and outputs are float16 when it computes in that type. The
/// others, such as the scales of a Resize, have to stay.
struct Float16Form {
  std::vector<bool> inputs;
  std::vector<bool> outputs;
};

/// Absent if the operator is unknown, has no such form, or has a subgraph or a value of no known
/// element type.
std::optional<Float16Form> float16_form(const Node& node);

}  // namespace onnx_opt
