#pragma once

#include <string>
#include <string_view>

namespace onnx_opt {

/// A whole page that loads nothing, in the style of all reports. `title` is text; `body` is HTML.
/// Besides plain headings and tables it styles `td.number`, `.muted`, and `.verdict` with one of
/// `good`, `warn` and `bad`.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace onnx_opt
