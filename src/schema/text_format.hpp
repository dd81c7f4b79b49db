#pragma once

#include <string>
#include <string_view>

#include "ir/model.hpp"

namespace onnx_opt {

/// Reads ONNX's text syntax. Text that starts at the graph, without the `<ir_version: ...>`
/// header, imports the standard domain at `opset` and com.microsoft at 1 if it is used.
Model parse_model(std::string_view source, int64_t opset = 18);

}  // namespace onnx_opt
