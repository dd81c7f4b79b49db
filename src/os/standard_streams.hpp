#pragma once

#include <cstdio>
#include <string>

namespace onnx_opt {

/// Has a terminal take UTF-8 and colours, and keeps a file from getting the number of a stream that
/// is closed, and with it the messages. For programs to call once, before they open anything.
void prepare_standard_streams();

bool is_terminal(std::FILE* stream);
/// 0 if unknown.
int terminal_columns(std::FILE* stream);

/// Whether `stream` goes to the file or pipe that `path` names, so that the two would be mixed.
bool writes_to(std::FILE* stream, const std::string& path);

}  // namespace onnx_opt
