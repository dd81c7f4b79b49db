#include "api/option_text.hpp"

#include <charconv>
#include <cmath>
#include <memory>
#include <sstream>

namespace onnx_opt {

std::optional<int64_t> parse_integer(std::string_view word) {
  int64_t number = 0;
  const char* end = std::to_address(word.end());
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, number);
  return error == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<double> parse_real(std::string_view word) {
  // Apple's C++ library has no from_chars for floating-point numbers.
  std::istringstream stream{std::string(word)};
  stream.imbue(std::locale::classic());
  double number = 0;
  const bool is_whole = stream >> std::noskipws >> number && stream.eof();
  return is_whole && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

std::vector<std::string> split_words(std::string_view list, std::string_view separators) {
  std::vector<std::string> words;
  size_t start = list.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const size_t end = list.find_first_of(separators, start);
    words.emplace_back(list.substr(start, end - start));
    start = list.find_first_not_of(separators, end);
  }
  return words;
}

}  // namespace onnx_opt
