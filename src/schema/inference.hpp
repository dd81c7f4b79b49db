#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

struct InferredType {
  /// Undefined when unknown, or when the value is no tensor.
  DType dtype = DType::Undefined;
  /// Absent when the rank is unknown. Each size is a number, one of the inputs' Dims, or unknown.
  std::optional<std::vector<std::optional<Dim>>> shape;
};

/// libonnx's inference for one node, from the dtype, shape, constant and elements of its inputs.
/// Gives one entry for each output, which says nothing if the operator is unknown, has subgraphs or
/// rejects its inputs. Never throws.
std::vector<InferredType> infer_types(const Node& node);

/// Whether libonnx, as a runtime would on loading, refuses the proven shapes of the node's inputs.
bool rejects_shapes(const Node& node);

}  // namespace onnx_opt
