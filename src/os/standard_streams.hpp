#pragma once

#include <cstdio>

namespace onnx_opt {

bool is_terminal(std::FILE* stream);
/// 0 if unknown.
int terminal_columns(std::FILE* stream);

}  // namespace onnx_opt
