#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onnx_opt {

/// "12,345"
std::string count_text(int64_t count);
/// "1 node", "12,345 nodes"
std::string counted(int64_t count, std::string_view noun);
/// "12,345", "1.4 G"
std::string amount_text(double amount);
/// "438 MB"
std::string bytes_text(int64_t bytes);
/// "85 us", "12.3 ms", "4.2 s"
std::string seconds_text(double seconds);
/// "0", "2.4e-07"
std::string error_text(double error);

}  // namespace onnx_opt
