#include "report/escape.hpp"

#include <cctype>

#include "base/text.hpp"
#include "report/utf8.hpp"

namespace onnx_opt {
namespace {

/// Control characters, and those that break, hide or reorder what is around them.
bool disturbs_text(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c ||
         (code >= 0x200b && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2060 && code <= 0x2069) || code == 0xfeff;
}

std::string spelled_out(std::string_view bytes, bool controls_too) {
  std::string result;
  result.reserve(bytes.size());
  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    const auto code = static_cast<uint32_t>(next.code);
    if (next.is_valid && !(controls_too && disturbs_text(next.code))) {
      result += bytes.substr(0, next.length);
    } else {
      result += next.length == 1 ? text("\\x{:02x}", code) : text("\\u{:04x}", code);
    }
    bytes.remove_prefix(next.length);
  }
  return result;
}

bool is_word_character(std::string_view content, size_t index) {
  return index < content.size() && std::isalnum(static_cast<unsigned char>(content[index])) != 0;
}

bool is_markup(std::string_view content, size_t index) {
  const char character = content[index];
  if (character == '_') {
    return index == 0 || !is_word_character(content, index - 1) ||
           !is_word_character(content, index + 1);
  }
  return std::string_view("\\`*[]<>&|~$").find(character) != std::string_view::npos ||
         (index == 0 && std::string_view("#+-=").find(character) != std::string_view::npos);
}

/// Hosts turn mentions, issue numbers, addresses and :emoji: into more even when they are escaped.
bool begins_link(std::string_view content, size_t index) {
  const char character = content[index];
  if (character == '.') return content.substr(0, index).ends_with("www");
  if (character != ':') return character == '@' || character == '#';
  const size_t end =
      content.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_+-", index + 1);
  return end != std::string_view::npos && content[end] == (end == index + 1 ? '/' : ':');
}

}  // namespace

std::string valid_utf8(std::string_view bytes) { return spelled_out(bytes, false); }

std::string printable(std::string_view bytes) { return spelled_out(bytes, true); }

std::string html_text(std::string_view bytes) {
  std::string result;
  for (const char character : printable(bytes)) {
    if (std::string_view("&<>\"'").find(character) == std::string_view::npos) {
      result += character;
    } else {
      result += text("&#{};", static_cast<int>(character));
    }
  }
  return result;
}

std::string markdown_text(std::string_view bytes) {
  constexpr std::string_view kZeroWidthSpace = "&#8203;";
  const std::string content = printable(bytes);
  std::string result;
  for (size_t index = 0; index < content.size(); ++index) {
    if (is_markup(content, index)) result += '\\';
    result += content[index];
    if (begins_link(content, index)) result += kZeroWidthSpace;
  }
  return result;
}

}  // namespace onnx_opt
