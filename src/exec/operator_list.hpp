#pragma once

#include <string>

namespace onnx_opt {

/// A Markdown page that lists what the executor runs: the content of docs/operators.md.
std::string operator_list();

}  // namespace onnx_opt
