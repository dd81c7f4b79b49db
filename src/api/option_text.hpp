#pragma once

// Numbers and lists as they are typed in options.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_opt {

/// Absent unless all of `word` is a decimal integer that fits.
std::optional<int64_t> parse_integer(std::string_view word);
/// Absent unless all of `word` is a finite number.
std::optional<double> parse_real(std::string_view word);
/// The words between runs of `separators`.
std::vector<std::string> split_words(std::string_view list,
                                     std::string_view separators = ", \t\r\n");

}  // namespace onnx_opt
