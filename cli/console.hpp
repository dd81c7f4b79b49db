#pragma once

#include <span>
#include <string>
#include <string_view>

namespace onnx_opt::cli {

/// Writes text that is already printable to standard output.
void print(std::string_view content);

/// These go to standard error, and may hold any bytes.
void print_error(std::string_view message);
void print_warnings(std::span<const std::string> warnings);
void print_notes(std::span<const std::string> notes);

}  // namespace onnx_opt::cli
