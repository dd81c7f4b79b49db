// All of fmt that needs compiling is compiled here, so there is no library to link.
#define FMT_HEADER_ONLY

#include "base/text.hpp"

#include <cstdlib>
// Only now, since fmt 11.1 calls malloc without including that.
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace onnx_opt {

std::string vtext(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

std::string list_text(std::span<const int64_t> numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ","));
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

}  // namespace onnx_opt
