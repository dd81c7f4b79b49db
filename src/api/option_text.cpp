#include "api/option_text.hpp"

#include <charconv>
#include <cmath>
#include <memory>

namespace onnx_opt {
namespace {

template <class Number>
std::optional<Number> parse_whole(std::string_view word) {
  Number number{};
  const char* end = std::to_address(word.end());
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, number);
  return error == std::errc{} && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<int64_t> parse_integer(std::string_view word) { return parse_whole<int64_t>(word); }

std::optional<double> parse_real(std::string_view word) {
  const std::optional<double> number = parse_whole<double>(word);
  return number && std::isfinite(*number) ? number : std::nullopt;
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
