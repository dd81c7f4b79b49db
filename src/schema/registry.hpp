#pragma once

// For this layer only: it includes libonnx.

#include <onnx/defs/schema.h>

#include "ir/graph.hpp"

namespace onnx_opt {

/// libonnx's definition of a standard or ai.onnx.ml operator at `opset`; null if it has none.
const onnx::OpSchema* find_schema(const std::string& op, int64_t opset,
                                  const std::string& domain = "");

inline const onnx::OpSchema* find_schema(const Node& node) {
  return find_schema(node.op, node.opset(), node.domain);
}

}  // namespace onnx_opt
