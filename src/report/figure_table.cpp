#include "report/figure_table.hpp"

#include <span>
#include <utility>

#include "base/text.hpp"
#include "report/escape.hpp"

namespace onnx_opt {
namespace {

using Row = std::vector<std::string>;

std::string html_row(const Row& row, std::string_view tag) {
  std::string cells;
  for (const std::string& cell : row) {
    cells +=
        text("<{0}{1}>{2}</{0}>", tag, cells.empty() ? "" : " class=\"number\"", html_text(cell));
  }
  return "<tr>" + cells + "</tr>\n";
}

}  // namespace

std::string table_text(const FigureTable& table, const TextStyle& style) {
  std::vector columns(table[0].size(), TextTable::Column::Right);
  columns.at(0) = TextTable::Column::Elastic;
  TextTable aligned(std::move(columns));
  for (const Row& row : table)
    aligned.add_row(row, &row == &table.front() ? Colour::Bold : Colour::None);
  return aligned.render(style);
}

std::string table_markdown(const FigureTable& table) {
  std::string lines;
  for (const Row& row : table) {
    for (const std::string& cell : row) lines += text("| {} ", markdown_text(cell));
    lines += "|\n";
    if (&row == &table.front())
      lines += "| --- | " + join(Row(row.size() - 1, "--:"), " | ") + " |\n";
  }
  return lines;
}

std::string table_html(const FigureTable& table) {
  std::string rows;
  for (const Row& row : std::span(table).subspan(1)) rows += html_row(row, "td");
  return text("<table><thead>{}</thead>\n{}</table>\n", html_row(table[0], "th"), rows);
}

}  // namespace onnx_opt
