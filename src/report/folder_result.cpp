#include "report/folder_result.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/first_few.hpp"
#include "report/digest.hpp"
#include "report/escape.hpp"
#include "report/figure_table.hpp"
#include "report/html_page.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

using Json = nlohmann::ordered_json;

std::vector<std::string> row_of(const FolderResult::Entry& entry) {
  const OptimizeResult& result = entry.result;
  const AttentionCount attention = count_attention(result.journal);
  std::string check(status_name(result.verification.status));
  if (!result.rolled_back.empty()) check += text(", {} rolled back", result.rolled_back.size());
  const auto unmet = std::ranges::find(result.requirements, false, &RequirementResult::met);
  if (unmet != result.requirements.end()) check += text(", {} not met", unmet->requirement);
  return {entry.name,
          text("{} -> {}", count_text(result.before.nodes()), count_text(result.after.nodes())),
          bytes_text(result.before.bytes) +
              (result.after.bytes > 0 ? " -> " + bytes_text(result.after.bytes) : ""),
          attention.fused > 0
              ? text("{} of {}", attention.fused, attention.fused + attention.unfused)
              : "none",
          check,
          result.speed_up ? text("{:.2f}x", result.speed_up->ratio()) : ""};
}

FigureTable table_of(const FolderResult& result) {
  FigureTable table = {{"Model", "Nodes", "Size", "Attention fused", "Check", "Speed-up"}};
  for (const FolderResult::Entry& entry : result.models) table.push_back(row_of(entry));
  if (std::ranges::none_of(result.models,
                           [](auto& entry) { return entry.result.speed_up.has_value(); })) {
    for (auto& row : table) row.pop_back();
  }
  return table;
}

std::string headline(const FolderResult& result) {
  if (!result.written) return text("Not written: {} -> {}", result.input, result.output);
  return text("Optimized {} and copied {}: {} -> {}", counted(std::ssize(result.models), "model"),
              counted(std::ssize(result.copied), "other file"), result.input, result.output);
}

/// Where the table cannot say it: that some results hold only under an assumption.
std::string assumptions_note(const FolderResult& result) {
  std::vector<std::string> names;
  for (const auto& [name, model] : result.models) {
    if (!model.journal.assumptions.empty()) names.push_back(name);
  }
  if (names.empty()) return "";
  return text("Assumptions were made for {}. --explain and the JSON report list them.",
              first_few(names));
}

/// What the table leaves out of the models' own summaries.
std::vector<std::string> remarks_of(const FolderResult& result) {
  std::vector<std::string> remarks;
  for (const auto& [name, model] : result.models) {
    if (model.tuning) remarks.push_back(text("Tuned {} {}", name, choice_text(*model.tuning)));
  }
  if (std::string note = assumptions_note(result); !note.empty())
    remarks.push_back(std::move(note));
  return remarks;
}

/// What follows the table in a report.
std::vector<std::string> notes_of(const FolderResult& result) {
  std::vector<std::string> notes = remarks_of(result);
  if (!result.error.empty()) notes.insert(notes.begin(), result.error);
  std::ranges::copy(all_warnings(result), std::back_inserter(notes));
  return notes;
}

Json list_of(const std::vector<std::string>& texts) {
  Json list = Json::array();
  for (const std::string& one : texts) list.push_back(valid_utf8(one));
  return list;
}

std::string json_of(const FolderResult& result) {
  Json json;
  json["schema_version"] = kReportSchemaVersion;
  json["command"] = "optimize-folder";
  json["input"] = valid_utf8(result.input);
  json["output"] = valid_utf8(result.output);
  json["written"] = result.written;
  json["error"] = result.error.empty() ? Json() : Json(valid_utf8(result.error));
  json["copied"] = list_of(result.copied);
  json["warnings"] = list_of(all_warnings(result));
  json["models"] = Json::object();
  for (const auto& [name, model] : result.models)
    json["models"][valid_utf8(name)] = Json::parse(render_report(model, ReportFormat::Json));
  return json.dump(2) + "\n";
}

std::string markdown_of(const FolderResult& result) {
  std::string page =
      text("### {}\n\n{}\n", markdown_text(headline(result)), table_markdown(table_of(result)));
  for (const std::string& note : notes_of(result)) page += text("- {}\n", markdown_text(note));
  return page;
}

std::string html_of(const FolderResult& result) {
  std::string body =
      text("<h1>{}</h1>\n{}", html_text(headline(result)), table_html(table_of(result)));
  for (const std::string& note : notes_of(result)) body += text("<p>{}</p>\n", html_text(note));
  return html_page("onnx-opt: " + result.input, body);
}

}  // namespace

std::vector<std::string> all_warnings(const FolderResult& result) {
  std::vector<std::string> warnings = result.warnings;
  for (const auto& [name, model] : result.models) {
    for (const std::string& warning : all_warnings(model))
      warnings.push_back(text("{}: {}", name, warning));
  }
  return warnings;
}

std::string render_report(const FolderResult& result, ReportFormat format) {
  if (format == ReportFormat::Json) return json_of(result);
  return format == ReportFormat::Markdown ? markdown_of(result) : html_of(result);
}

std::string summary_text(const FolderResult& result, const TextStyle& style, bool explain) {
  std::string summary;
  if (explain) {
    for (const auto& [name, model] : result.models)
      summary += summary_text(model, style, true) + "\n";
  }
  summary +=
      table_text(table_of(result), style) + "\n" + wrapped("", printable(headline(result)), style);
  if (explain) return summary;
  for (const std::string& remark : remarks_of(result))
    summary += wrapped("", printable(remark), style);
  return summary;
}

}  // namespace onnx_opt
