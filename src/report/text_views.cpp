#include <algorithm>

#include "base/text.hpp"
#include "report/digest.hpp"
#include "report/escape.hpp"
#include "report/numbers.hpp"
#include "report/views.hpp"

namespace onnx_opt {
namespace {

using Column = TextTable::Column;

/// With these, the summary fits a screen.
constexpr int64_t kMaxOperatorRows = 9;
constexpr int64_t kMaxFusedRows = 5;
/// Below this width, the two sides of a diff's line go under each other.
constexpr int kNarrowestSideBySide = 120;

std::string verdict_text(const Verdict& verdict, const TextStyle& style) {
  const Colour colour = verdict.tone == Tone::Good   ? Colour::Green
                        : verdict.tone == Tone::Warn ? Colour::Yellow
                                                     : Colour::Red;
  std::string lines = wrapped("", printable(verdict.headline), style);
  lines.pop_back();
  return painted(lines, colour, style) + "\n";
}

std::string facts_text(const std::vector<Fact>& facts, const TextStyle& style) {
  std::string result;
  for (const auto& [label, content] : facts) {
    result += wrapped(text("  {:<11}", label), printable(content), style);
  }
  return result;
}

/// The runtime's fused operators that are new, and the others that changed most.
std::string operators_text(const OptimizeResult& result, const TextStyle& style) {
  const std::vector<OperatorChange> changes = operator_changes(result);
  const auto is_fused = [](const OperatorChange& change) {
    return change.before == 0 && change.op != without_domain(change.op);
  };
  int64_t rows_left =
      kMaxOperatorRows - std::min<int64_t>(std::ranges::count_if(changes, is_fused), kMaxFusedRows);
  int64_t fused_left = kMaxFusedRows;
  TextTable table({Column::Elastic, Column::Right, Column::Right}, 2);
  table.add_row({"Operator", "before", "after"}, Colour::Bold);
  OperatorChange rest;
  int64_t others = 0;
  for (const OperatorChange& change : changes) {
    if (change.before != change.after && (is_fused(change) ? fused_left : rows_left)-- > 0) {
      table.add_row({change.op, count_text(change.before), count_text(change.after)},
                    change.before == 0 ? Colour::Cyan : Colour::None);
      continue;
    }
    ++others;
    rest.before += change.before;
    rest.after += change.after;
  }
  if (others == std::ssize(changes)) return "";
  if (others > 0) {
    table.add_row({counted(others, "other"), count_text(rest.before), count_text(rest.after)},
                  Colour::Dim);
  }
  return table.render(style) + "\n";
}

std::string explanation_text(const Journal& journal, const TextStyle& style) {
  const std::vector<NearMiss> misses = near_misses(journal);
  if (misses.empty()) return "\nNo near misses: no fusion was stopped by a condition.\n";
  std::string result = "\n" + painted("Near misses", Colour::Bold, style) + "\n";
  for (const NearMiss& miss : misses) {
    const MissedRewrite& first = *miss.first;
    const std::string title =
        text("{}, {} [{}]", first.rule, counted(std::ssize(miss.nodes), "time"), first.code);
    result += wrapped("  ", printable(title), style);
    result += wrapped("    where  ", printable(miss.places()), style);
    result += wrapped("    why    ", printable(first.reason), style);
    if (!first.advice.empty()) result += wrapped("    try    ", printable(first.advice), style);
  }
  return result;
}

Colour colour_of(DiffMark mark) {
  switch (mark) {
    case DiffMark::Different:
      return Colour::Red;
    case DiffMark::OnlyA:
      return Colour::Yellow;
    case DiffMark::OnlyB:
      return Colour::Cyan;
    default:
      return Colour::None;
  }
}

class DiffTable {
 public:
  explicit DiffTable(bool is_stacked) : is_stacked_(is_stacked), table_(columns(is_stacked)) {}

  void add(const DiffLine& line) {
    std::vector<std::string> cells = {std::string(1, static_cast<char>(line.mark))};
    if (!is_stacked_) {
      add_side(cells, line.a);
      cells.emplace_back("|");
      add_side(cells, line.b);
    } else {
      add_side(cells, line.a ? line.a : line.b);
    }
    cells.push_back(remark_on(line));
    table_.add_row(std::move(cells), colour_of(line.mark));
    if (is_stacked_ && line.a && line.b && !look_alike(*line.a, *line.b)) {
      cells = {""};
      add_side(cells, line.b);
      table_.add_row(std::move(cells), colour_of(line.mark));
    }
  }

  TextTable& table() { return table_; }

 private:
  static std::vector<Column> columns(bool is_stacked) {
    const std::vector<Column> side = {Column::Left,    Column::Left,    Column::Left,
                                      Column::Elastic, Column::Elastic, Column::Left};
    std::vector<Column> all = side;
    if (!is_stacked) all.insert(all.end(), side.begin() + 1, side.end());
    return all;
  }

  static bool look_alike(const ResultSummary& a, const ResultSummary& b) {
    return a.name == b.name && a.op == b.op && a.fingerprint == b.fingerprint &&
           type_text(a) == type_text(b);
  }

  static void add_side(std::vector<std::string>& cells, const std::optional<ResultSummary>& side) {
    if (!side) return cells.resize(cells.size() + 4);
    cells.insert(cells.end(),
                 {type_text(*side), side->fingerprint, without_domain(side->op), side->name});
  }

  bool is_stacked_;
  TextTable table_;
};

}  // namespace

std::string summary_text(const OptimizeResult& result, const TextStyle& style, bool explain) {
  std::string summary = operators_text(result, style);
  // The error itself goes to standard error.
  Verdict verdict = verdict_of(result);
  if (!result.error.empty()) verdict.headline = "Not written";
  verdict.headline += text(": {} -> {}", result.before.path, result.after.path);
  std::vector<Fact> facts = facts_of(result);
  const auto attention = std::ranges::find(facts, "Attention", &Fact::label);
  if (!explain && attention != facts.end() && count_attention(result.journal).unfused > 0 &&
      !leaves_attention_to_engine(result.journal)) {
    attention->content += " (--explain says why)";
  }
  summary += verdict_text(verdict, style) + facts_text(facts, style);
  return explain ? summary + explanation_text(result.journal, style) : summary;
}

std::string diff_text(const DiffResult& result, const TextStyle& style, bool all_lines) {
  DiffTable rows(style.width > 0 && style.width < kNarrowestSideBySide);
  for (const LineRun& run : fold_lines(result)) {
    const auto lines = std::span(result.lines).subspan(run.first, run.end - run.first);
    if (run.is_folded && !all_lines) {
      rows.table().add_note(text("   ... {}", tally_text(lines)));
      continue;
    }
    for (size_t index = run.first; index < run.end; ++index) {
      rows.add(result.lines[index]);
      if (index == result.first_divergence)
        rows.table().add_note("^  first divergence", Colour::Bold);
    }
  }
  return wrapped("A: ", printable(result.name_a), style) +
         wrapped("B: ", printable(result.name_b), style) +
         wrapped("At ", printable(result.sizes), style) + "\n" + rows.table().render(style) + "\n" +
         verdict_text(verdict_of(result), style) + facts_text(facts_of(result), style);
}

}  // namespace onnx_opt
