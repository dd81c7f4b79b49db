#pragma once

// For this layer only: it includes libonnx.

#include <onnx/defs/schema.h>

#include <optional>
#include <span>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// libonnx's definition of a standard or ai.onnx.ml operator at `opset`; null if it has none.
const onnx::OpSchema* find_schema(const std::string& op, int64_t opset,
                                  const std::string& domain = "");

inline const onnx::OpSchema* find_schema(const Node& node) {
  return find_schema(node.op, node.opset(), node.domain);
}

/// How many leading inputs a com.microsoft operator needs, if this program knows the operator.
std::optional<size_t> required_contrib_inputs(const Node& node);

/// The first type among `values` that their formal parameters do not allow.
std::optional<DType> unfit_type(std::span<Value* const> values,
                                const std::vector<onnx::OpSchema::FormalParameter>& formals);

/// function_body() for inputs that are known by their types only.
std::optional<Model> function_body(const Node& node, const std::vector<onnx::TypeProto>& types);

}  // namespace onnx_opt
