#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_opt {

struct TextStyle {
  /// In columns; 0 means no limit.
  int width = 0;
  bool colour = false;
};

/// A terminal's width, and colour unless NO_COLOR is set. A pipe or a file gets neither, but
/// COLUMNS sets the width for both.
TextStyle style_of(std::FILE* stream);

enum class Colour { None, Bold, Dim, Red, Green, Yellow, Cyan };

std::string painted(std::string_view content, Colour colour, const TextStyle& style);
/// The columns that printable text takes.
int display_width(std::string_view content);
/// Printable text cut to `width` columns by leaving out its middle.
std::string shortened(std::string_view content, int width);
/// Printable text as lines of the style's width: the first after `lead`, the others indented as
/// far.
std::string wrapped(std::string_view lead, std::string_view content, const TextStyle& style);

/// Aligned columns. Cells may hold any bytes; they are made printable here.
class TextTable {
 public:
  enum class Column {
    Left,
    Right,
    /// Left-aligned, and shortened when the table is too wide.
    Elastic,
  };
  explicit TextTable(std::vector<Column> columns, int indent = 0)
      : columns_(std::move(columns)), indent_(indent) {}

  void add_row(std::vector<std::string> cells, Colour colour = Colour::None);
  /// A line across all columns.
  void add_note(std::string_view note, Colour colour = Colour::Dim);
  std::string render(const TextStyle& style) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    Colour colour = Colour::None;
    bool is_note = false;
  };
  std::vector<int> column_widths(const TextStyle& style) const;

  std::vector<Column> columns_;
  int indent_;
  std::vector<Row> rows_;
};

/// Says what is being done once the work has taken a second: on a terminal in one line that is
/// erased at the end, elsewhere in a line for each step that is still running by then.
class ProgressLine {
 public:
  /// A null stream silences it.
  explicit ProgressLine(std::FILE* stream);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  void update(std::string_view step);
  /// Erases the line and shows nothing more. Call it before printing anything else.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnx_opt
