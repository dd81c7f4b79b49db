#include <algorithm>

#include "base/text.hpp"
#include "report/digest.hpp"
#include "report/escape.hpp"
#include "report/formats.hpp"
#include "report/numbers.hpp"
#include "report/terminal.hpp"

namespace onnx_opt {
namespace {

// GitHub takes 65,536 characters in a comment. A report has three tables at most.
constexpr size_t kMaxTableBytes = 15'000;
constexpr int kMaxCellWidth = 400;
constexpr size_t kMaxWarnings = 8;

std::string cell_text(std::string_view content) {
  return markdown_text(shortened(printable(content), kMaxCellWidth));
}

class MarkdownTable {
 public:
  /// `head` is the two lines that begin a table.
  explicit MarkdownTable(std::string head) : content_(std::move(head)) {}

  void add_row(const std::vector<std::string>& cells) {
    if (content_.size() > kMaxTableBytes) {
      ++left_out_;
      return;
    }
    for (const std::string& cell : cells) content_ += text("| {} ", cell_text(cell));
    content_ += "|\n";
  }

  std::string render() const {
    if (left_out_ == 0) return content_ + "\n";
    return text("{}\nThe JSON and HTML reports have {}.\n\n", content_,
                counted(left_out_, "more row"));
  }

 private:
  std::string content_;
  int64_t left_out_ = 0;
};

std::string heading(const Verdict& verdict) {
  const char* sign = verdict.tone == Tone::Good ? "✅" : verdict.tone == Tone::Warn ? "⚠️" : "❌";
  return text("### {} {}\n\n", sign, cell_text(verdict.headline));
}

std::string facts_table(const std::vector<Fact>& facts) {
  MarkdownTable table("| | |\n| --- | --- |\n");
  for (const auto& [label, content] : facts) table.add_row({label, with_arrows(content)});
  return table.render();
}

std::string section(const std::string& title, const std::string& body, bool is_open) {
  return text("<details{}><summary>{}</summary>\n\n{}</details>\n\n", is_open ? " open" : "", title,
              body);
}

std::string warnings_list(const OptimizeResult& result) {
  const std::vector<std::string> warnings = all_warnings(result);
  std::string list;
  for (size_t index = 0; index < std::min(warnings.size(), kMaxWarnings); ++index) {
    list += text("- **Warning:** {}\n", cell_text(warnings[index]));
  }
  return list.empty() ? list : list + "\n";
}

std::string operators_section(const OptimizeResult& result) {
  if (result.after.operators.empty()) return "";
  MarkdownTable table("| Operator | Before | After |\n| --- | --: | --: |\n");
  for (const OperatorChange& change : operator_changes(result)) {
    table.add_row({change.op, count_text(change.before), count_text(change.after)});
  }
  return section("Operators", table.render(), false);
}

std::string misses_section(const Journal& journal) {
  const std::vector<NearMiss> misses = near_misses(journal);
  if (misses.empty()) return "";
  MarkdownTable table(
      "| Fusion | Times | Where | Why not | Try |\n| --- | --: | --- | --- | --- |\n");
  for (const NearMiss& miss : misses) {
    table.add_row({miss.first->rule, count_text(std::ssize(miss.nodes)), miss.places(),
                   miss.first->reason, miss.first->advice});
  }
  return section("Near misses", table.render(), count_attention(journal).unfused > 0);
}

std::string side_cell(const std::optional<ResultSummary>& side) {
  if (!side) return "";
  return text("{} {} {} {}", type_text(*side), side->fingerprint, side->op, side->name);
}

/// Begins a little before the divergence, so that the limit on a table's size does not cut it off.
std::string lines_section(const DiffResult& result) {
  constexpr size_t kLinesBefore = 20;
  const size_t start = std::max(result.first_divergence.value_or(0), kLinesBefore) - kLinesBefore;
  MarkdownTable table("| | A | B | Error |\n| --- | --- | --- | --- |\n");
  const auto fold = [&](size_t first, size_t end) {
    table.add_row({"…", tally_text(std::span(result.lines).subspan(first, end - first)), "", ""});
  };
  if (start > 0) fold(0, start);
  for (const LineRun& run : fold_lines(result)) {
    const size_t first = std::max(run.first, start);
    if (run.is_folded && first < run.end) fold(first, run.end);
    for (size_t index = first; index < run.end && !run.is_folded; ++index) {
      const DiffLine& line = result.lines[index];
      const char* note = index == result.first_divergence ? " (first divergence)" : "";
      table.add_row({std::string(1, static_cast<char>(line.mark)), side_cell(line.a),
                     side_cell(line.b), remark_on(line) + note});
    }
  }
  return section("Results side by side", table.render(), !result.equivalent);
}

}  // namespace

std::string markdown_report(const OptimizeResult& result) {
  return heading(verdict_of(result)) +
         text("**onnx-opt** {} → {}\n\n", cell_text(result.before.path),
              cell_text(result.after.path)) +
         warnings_list(result) + facts_table(facts_of(result)) + misses_section(result.journal) +
         operators_section(result);
}

std::string markdown_report(const DiffResult& result) {
  return heading(verdict_of(result)) +
         text("**A** {}, **B** {}\n\n", cell_text(result.name_a), cell_text(result.name_b)) +
         facts_table(facts_of(result)) + lines_section(result);
}

}  // namespace onnx_opt
