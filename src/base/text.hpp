#pragma once

// fmt/base.h compiles in a fraction of the time of <format> or fmt/format.h.
#include <fmt/base.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace onnx_opt {

std::string vtext(fmt::string_view format, fmt::format_args args);

/// Formats as std::format does.
template <class... Args>
std::string text(fmt::format_string<Args...> format, Args&&... args) {
  return vtext(format.get(), fmt::make_format_args(args...));
}

/// "[1,3,224]"
std::string list_text(std::span<const int64_t> numbers);

std::string join(std::span<const std::string> parts, std::string_view separator);

}  // namespace onnx_opt
