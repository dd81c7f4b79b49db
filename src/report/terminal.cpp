#include "report/terminal.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.hpp"
#include "os/standard_streams.hpp"
#include "report/escape.hpp"
#include "report/utf8.hpp"

namespace onnx_opt {
namespace {

constexpr int kGap = 2;
constexpr int kNarrowestColumn = 7;
constexpr int kNarrowestParagraph = 16;
constexpr std::string_view kEllipsis = "..";

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// Combining marks take no column, East Asian characters and emoji two.
int columns_of(char32_t code) {
  const auto within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  if (within(0x300, 0x36f) || within(0xfe00, 0xfe0f)) return 0;
  const bool is_wide = within(0x1100, 0x115f) || within(0x2e80, 0xa4cf) || within(0xac00, 0xd7a3) ||
                       within(0xf900, 0xfaff) || within(0xff00, 0xff60) ||
                       within(0x1f300, 0x1faff) || within(0x20000, 0x3fffd);
  return is_wide ? 2 : 1;
}

/// How many bytes the longest beginning of at most `width` columns has.
size_t fitting_bytes(std::string_view content, int width) {
  size_t bytes = 0;
  while (bytes < content.size()) {
    const Character next = first_character(content.substr(bytes));
    width -= columns_of(next.code);
    if (width < 0) break;
    bytes += next.length;
  }
  return bytes;
}

}  // namespace

TextStyle style_of(std::FILE* stream) {
  TextStyle style;
  if (is_terminal(stream)) {
    style.width = terminal_columns(stream);
    style.colour = environment("NO_COLOR").empty() && environment("TERM") != "dumb";
  }
  const long columns = std::strtol(std::string(environment("COLUMNS")).c_str(), nullptr, 10);
  if (columns > 0 && columns < 10'000) style.width = static_cast<int>(columns);
  return style;
}

std::string painted(std::string_view content, Colour colour, const TextStyle& style) {
  static constexpr std::array kCodes = {0, 1, 2, 31, 32, 33, 36};
  if (!style.colour || colour == Colour::None) return std::string(content);
  return text("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(colour)], content);
}

int display_width(std::string_view content) {
  int width = 0;
  while (!content.empty()) {
    const Character next = first_character(content);
    width += columns_of(next.code);
    content.remove_prefix(next.length);
  }
  return width;
}

std::string shortened(std::string_view content, int width) {
  const int full = display_width(content);
  const int room = width - static_cast<int>(kEllipsis.size());
  if (full <= width) return std::string(content);
  if (room <= 0) return std::string(content.substr(0, fitting_bytes(content, width)));
  // Names tend to differ at their ends.
  const int head = room / 3;
  std::string_view tail = content.substr(fitting_bytes(content, full - (room - head)));
  if (display_width(tail) > room - head) tail.remove_prefix(first_character(tail).length);
  return text("{}{}{}", content.substr(0, fitting_bytes(content, head)), kEllipsis, tail);
}

std::string wrapped(std::string_view lead, std::string_view content, const TextStyle& style) {
  const int indent = display_width(lead);
  const int room = std::max(style.width - indent, kNarrowestParagraph);
  std::string result(lead);
  while (style.width > 0) {
    const size_t fitting = fitting_bytes(content, room);
    if (fitting == content.size()) break;
    const size_t space = content.rfind(' ', fitting);
    const bool breaks_word = space == std::string_view::npos || space == 0;
    result += text("{}\n{:{}}", content.substr(0, breaks_word ? fitting : space), "", indent);
    content.remove_prefix(breaks_word ? fitting : space + 1);
  }
  return text("{}{}\n", result, content);
}

void TextTable::add_row(std::vector<std::string> cells, Colour colour) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back({std::move(cells), colour});
}

void TextTable::add_note(std::string_view note, Colour colour) {
  rows_.push_back({{printable(note)}, colour, true});
}

std::vector<int> TextTable::column_widths(const TextStyle& style) const {
  // One absurd name should not pad every line of a file.
  constexpr int kWidestColumn = 160;
  std::vector<int> widths(columns_.size());
  for (const Row& row : rows_) {
    for (size_t column = 0; column < widths.size() && !row.is_note; ++column) {
      const int width = display_width(row.cells[column]);
      widths[column] = std::max(widths[column], std::min(width, kWidestColumn));
    }
  }
  int total = indent_ - kGap;
  for (const int width : widths) total += width > 0 ? width + kGap : 0;
  for (; style.width > 0 && total > style.width; --total) {
    int* widest = nullptr;
    for (size_t column = 0; column < widths.size(); ++column) {
      if (columns_[column] != Column::Elastic || widths[column] <= kNarrowestColumn) continue;
      if (!widest || widths[column] > *widest) widest = &widths[column];
    }
    if (!widest) break;
    --*widest;
  }
  return widths;
}

std::string TextTable::render(const TextStyle& style) const {
  const std::vector<int> widths = column_widths(style);
  std::string result;
  for (const Row& row : rows_) {
    std::string line(indent_, ' ');
    if (row.is_note) line += row.cells[0];
    for (size_t column = 0; column < widths.size() && !row.is_note; ++column) {
      if (widths[column] == 0) continue;
      const bool shrinks = columns_[column] == Column::Elastic && style.width > 0;
      const std::string cell =
          shrinks ? shortened(row.cells[column], widths[column]) : row.cells[column];
      const std::string padding(std::max(widths[column] - display_width(cell), 0), ' ');
      line += columns_[column] == Column::Right ? padding + cell : cell + padding;
      line.append(kGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    if (style.width > 0) line.resize(fitting_bytes(line, style.width));
    result += painted(line, row.colour, style) + "\n";
  }
  return result;
}

}  // namespace onnx_opt
