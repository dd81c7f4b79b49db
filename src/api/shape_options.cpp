#include "api/shape_options.hpp"

#include <algorithm>
#include <cctype>
#include <optional>

#include "api/option_text.hpp"
#include "base/error.hpp"

namespace onnx_opt {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kAssignments = ":=";

bool is_one_of(char c, std::string_view set) { return set.find(c) != kNone; }

bool is_space(char c) { return is_one_of(c, " \t\r\n"); }

/// Drops the spaces that only surround punctuation, so that the remaining ones separate.
std::string tightened(std::string_view source) {
  std::string result;
  char quote = 0;
  bool after_space = false;
  for (const char c : source) {
    if (quote == 0 && is_space(c)) {
      after_space = true;
      continue;
    }
    if (after_space && !result.empty() && !is_one_of(result.back(), ",;:=[(") &&
        !is_one_of(c, ",;:=[]()")) {
      result += ' ';
    }
    after_space = false;
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && is_one_of(c, "'\"")) {
      quote = c;
    }
    result += c;
  }
  return result;
}

/// Cuts at the separators that are outside quotes and brackets. One may trail.
std::vector<std::string_view> pieces_of(std::string_view source) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  int depth = 0;
  char quote = 0;
  for (size_t i = 0; i < source.size(); ++i) {
    const char c = source[i];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (is_one_of(c, "'\"")) {
      quote = c;
    } else if (is_one_of(c, "[(")) {
      ++depth;
    } else if (is_one_of(c, "])")) {
      if (--depth < 0) break;
    } else if (depth == 0 && is_one_of(c, ",; ")) {
      pieces.push_back(source.substr(start, i - start));
      start = i + 1;
    }
  }
  if (depth != 0 || quote != 0) fail("a bracket or a quote has no partner");
  if (start < source.size()) pieces.push_back(source.substr(start));
  return pieces;
}

std::string unquoted(std::string_view name) {
  const bool is_quoted = name.size() >= 2 && is_one_of(name[0], "'\"") && name.back() == name[0];
  return std::string(is_quoted ? name.substr(1, name.size() - 2) : name);
}

bool starts_like_name(std::string_view word) {
  return !word.empty() && (std::isalpha(static_cast<unsigned char>(word[0])) || word[0] == '_');
}

DeclaredAxis parse_axis(std::string_view word) {
  if (word.empty()) fail("a size is missing");
  if (word == "?" || word == "-1" || word == "None") return {};
  if (const std::string name = unquoted(word); starts_like_name(name)) return {.name = name};
  const std::optional<int64_t> size = parse_integer(word);
  if (!size || *size < 0) fail("'{}' is not a size", word);
  return {.size = size};
}

/// One axis, or sizes joined by an x.
void append_axes(std::string_view word, std::vector<DeclaredAxis>& axes) {
  if (!starts_like_name(unquoted(word))) {
    for (size_t cut = 0; (cut = word.find_first_of("xX")) != kNone; word.remove_prefix(cut + 1)) {
      axes.push_back(parse_axis(word.substr(0, cut)));
    }
  }
  axes.push_back(parse_axis(word));
}

InputShape parse_bracketed(std::string_view piece) {
  const size_t open = piece.rfind(piece.back() == ']' ? '[' : '(');
  if (open == kNone) fail("a bracket has no partner");
  std::string_view name = piece.substr(0, open);
  if (!name.empty() && is_one_of(name.back(), kAssignments)) name.remove_suffix(1);
  InputShape shape{.input = unquoted(name)};
  for (const std::string_view word : pieces_of(piece.substr(open + 1, piece.size() - open - 2))) {
    append_axes(word, shape.axes);
  }
  return shape;
}

std::vector<InputShape> parse_tight_shapes(std::string_view source) {
  std::vector<InputShape> shapes;
  bool takes_more_axes = false;
  for (const std::string_view piece : pieces_of(source)) {
    if (piece.ends_with(']') || piece.ends_with(')')) {
      shapes.push_back(parse_bracketed(piece));
      takes_more_axes = false;
      continue;
    }
    const size_t cut = piece.find_last_of(kAssignments);
    if (cut != kNone) {
      shapes.push_back({.input = unquoted(piece.substr(0, cut))});
    } else if (shapes.empty()) {
      if (starts_like_name(piece) && piece == source) fail("it gives no sizes");
      shapes.emplace_back();
    } else if (!takes_more_axes) {
      fail("'{}' belongs to no input", piece);
    }
    append_axes(cut == kNone ? piece : piece.substr(cut + 1), shapes.back().axes);
    takes_more_axes = true;
  }
  if (shapes.empty()) fail("it is empty");
  return shapes;
}

std::vector<AxisSize> parse_tight_sizes(std::string_view source) {
  std::vector<AxisSize> sizes;
  for (const std::string_view piece : pieces_of(source)) {
    const size_t cut = piece.find_last_of(kAssignments);
    if (cut == kNone || cut == 0) fail("'{}' is not a name with a size", piece);
    const std::string_view word = piece.substr(cut + 1);
    const std::optional<int64_t> size = parse_axis(word).size;
    if (!size) fail("'{}' is not a size", word);
    sizes.emplace_back(unquoted(piece.substr(0, cut)), *size);
  }
  if (sizes.empty()) fail("it is empty");
  return sizes;
}

}  // namespace

std::vector<InputShape> parse_input_shapes(std::string_view source) {
  try {
    return parse_tight_shapes(tightened(source));
  } catch (const Error& error) {
    fail("cannot read the input shape '{}': {}. Write it like x:1,3,224,224", source, error.what());
  }
}

std::vector<AxisSize> parse_axis_sizes(std::string_view source) {
  try {
    return parse_tight_sizes(tightened(source));
  } catch (const Error& error) {
    fail("cannot read the axis size '{}': {}. Write it like batch=1", source, error.what());
  }
}

}  // namespace onnx_opt
