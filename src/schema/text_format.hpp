#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

namespace onnx_opt {

/// Reads ONNX's text syntax. Text that starts at the graph, without the `<ir_version: ...>`
/// header, imports the standard domain at `opset` and com.microsoft at 1 if it is used.
Model parse_model(std::string_view source, int64_t opset = 18);

/// The model in that syntax, for people to read. Large tensors are left out.
std::string print_model(const Model& model);

}  // namespace onnx_opt
