#include "report/views.hpp"

#include <cctype>

#include "base/error.hpp"
#include "report/formats.hpp"

namespace onnx_opt {
namespace {

template <class Result>
std::string render(const Result& result, ReportFormat format) {
  if (format == ReportFormat::Json) return json_report(result);
  return format == ReportFormat::Markdown ? markdown_report(result) : html_report(result);
}

}  // namespace

ReportFormat report_format(std::string_view path) {
  std::string lower(path);
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (lower.ends_with(".json")) return ReportFormat::Json;
  if (lower.ends_with(".md") || lower.ends_with(".markdown")) return ReportFormat::Markdown;
  if (lower.ends_with(".html") || lower.ends_with(".htm")) return ReportFormat::Html;
  fail("cannot tell the format of the report '{}': end its name in .json, .md or .html", path);
}

std::string render_report(const OptimizeResult& result, ReportFormat format) {
  return render(result, format);
}

std::string render_report(const DiffResult& result, ReportFormat format) {
  return render(result, format);
}

}  // namespace onnx_opt
