#pragma once

#include <string>
#include <string_view>

#include "diff/diff.hpp"
#include "report/optimize_result.hpp"
#include "report/terminal.hpp"

namespace onnx_opt {

/// The value of `schema_version` in every JSON report.
inline constexpr int kReportSchemaVersion = 1;

enum class ReportFormat { Json, Markdown, Html };

/// The format that the path's extension names. Throws Error if it names none.
ReportFormat report_format(std::string_view path);

std::string render_report(const OptimizeResult& result, ReportFormat format);
std::string render_report(const DiffResult& result, ReportFormat format);

/// The summary for the terminal, without all_warnings(), which belong on standard error. With
/// `explain`, it ends with the near misses.
std::string summary_text(const OptimizeResult& result, const TextStyle& style, bool explain);

/// The side-by-side table and the verdict. Long runs of equal lines are folded unless `all_lines`.
std::string diff_text(const DiffResult& result, const TextStyle& style, bool all_lines);

}  // namespace onnx_opt
