#pragma once

#include <string>
#include <vector>

#include "report/terminal.hpp"

namespace onnx_opt {

/// A row of headings, then rows that hold a name and figures. Nothing in it is escaped yet.
using FigureTable = std::vector<std::vector<std::string>>;

std::string table_text(const FigureTable& table, const TextStyle& style);
std::string table_markdown(const FigureTable& table);
std::string table_html(const FigureTable& table);

}  // namespace onnx_opt
