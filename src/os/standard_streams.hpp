#pragma once

#include <cstdio>
#include <string>

namespace onnx_opt {

/// Has it take UTF-8 and colours. For programs to call once.
void prepare_terminal();

bool is_terminal(std::FILE* stream);
/// 0 if unknown.
int terminal_columns(std::FILE* stream);

/// Whether `stream` goes to the file or pipe that `path` names, so that the two would be mixed.
bool writes_to(std::FILE* stream, const std::string& path);

}  // namespace onnx_opt
