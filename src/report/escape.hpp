#pragma once

// Names in a model are arbitrary bytes. Each of these makes them plain text in one medium.

#include <string>
#include <string_view>

namespace onnx_opt {

/// Valid UTF-8, with each stray byte spelled `\xff`. For JSON, whose writer escapes the rest.
std::string valid_utf8(std::string_view bytes);
/// As valid_utf8(), with control characters and those that reorder text spelled out too.
std::string printable(std::string_view bytes);
/// Printable, and safe in an element or a quoted attribute.
std::string html_text(std::string_view bytes);
/// Printable, and safe in a paragraph or a table cell: no markup, link or mention.
std::string markdown_text(std::string_view bytes);

}  // namespace onnx_opt
