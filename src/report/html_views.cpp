#include <algorithm>

#include "base/text.hpp"
#include "report/digest.hpp"
#include "report/drawings.hpp"
#include "report/escape.hpp"
#include "report/formats.hpp"
#include "report/html_page.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

/// Browsers slow down on longer tables.
constexpr size_t kMaxRows = 10'000;

constexpr std::string_view kFilter = R"html(
<input id="words" type="search" size="36" placeholder="Filter by name, operator or shape"
  aria-label="Filter">
<select id="marks" aria-label="Marks">
<option value="=~!-+">All results</option><option value="=~!">In both models</option>
<option value="~!">Not identical</option><option value="!">Different</option>
<option value="-+">In one model only</option></select>
<span id="shown" class="muted"></span>
)html";

constexpr std::string_view kFilterScript = R"html(<script>
const byId = (id) => document.getElementById(id);
const rows = Array.from(document.querySelectorAll(".lines tbody tr"), (row) => ({
  row,
  mark: row.cells[0].textContent,
  content: Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase(),
}));
function filter() {
  const words = byId("words").value.toLowerCase().split(/\s+/);
  const marks = byId("marks").value;
  for (const { row, mark, content } of rows) {
    row.hidden = !marks.includes(mark) || !words.every((word) => content.includes(word));
  }
  byId("shown").textContent = `${rows.filter(({ row }) => !row.hidden).length} of ${rows.length}`;
}
byId("words").addEventListener("input", filter);
byId("marks").addEventListener("change", filter);
filter();
</script>
)html";

std::string verdict_block(const Verdict& verdict, const std::string& subject,
                          const std::vector<std::string>& warnings) {
  const char* tone = verdict.tone == Tone::Good   ? "good"
                     : verdict.tone == Tone::Warn ? "warn"
                                                  : "bad";
  std::string block = text("<div class=\"verdict {}\"><h1>{}</h1><p>{}</p>", tone,
                           html_text(verdict.headline), html_text(subject));
  for (const std::string& warning : warnings) {
    block += text("<p><b>Warning:</b> {}</p>", html_text(warning));
  }
  return block + "</div>\n";
}

/// Counts and sizes stand out as tiles, above a table of the rest.
std::string facts_table(const std::vector<Fact>& facts) {
  std::string tiles;
  std::string rows;
  for (const auto& [label, content] : facts) {
    const std::string html = html_text(with_arrows(content));
    if (label == "Nodes" || label == "Size" || label == "Opset" || label == "Attention") {
      tiles += text("<div><span class=\"muted\">{}</span><b>{}</b></div>\n", label, html);
    } else {
      rows += text("<tr><th>{}</th><td>{}</td></tr>\n", label, html);
    }
  }
  return text("<div class=\"tiles\">{}</div><table class=\"facts\">\n{}</table>\n", tiles, rows);
}

std::string operators_section(const OptimizeResult& result) {
  if (result.after.operators.empty()) return "";
  std::vector<OperatorChange> changes = operator_changes(result);
  const auto larger = [](const OperatorChange& change) {
    return std::max(change.before, change.after);
  };
  std::ranges::stable_sort(changes, std::greater(), larger);
  const double percent = 100.0 / static_cast<double>(std::max<int64_t>(larger(changes[0]), 1));
  std::string rows;
  for (const OperatorChange& change : changes) {
    rows +=
        text(R"(<div class="row"><span title="{}">{}</span>)"
             R"(<span class="number">{} → {}</span><div>)"
             R"(<div class="bar before" style="width:{:.1f}%"></div>)"
             R"(<div class="bar after" style="width:{:.1f}%"></div></div></div>)"
             "\n",
             html_text(change.op), html_text(without_domain(change.op)), count_text(change.before),
             count_text(change.after), change.before * percent, change.after * percent);
  }
  return text(R"(<h2>Operators</h2><p class="muted"><span class="key before"></span>before &nbsp; )"
              "<span class=\"key after\"></span>after</p>\n<div class=\"chart\">\n{}</div>\n",
              rows);
}

std::string fusion_card(const FusionSample& sample) {
  const AppliedRewrite& rewrite = sample.rewrite;
  std::string figures =
      text("{} → {}", counted(std::ssize(rewrite.removed), "node"), rewrite.added.size());
  if (sample.relative_error) figures += " · error " + error_text(*sample.relative_error);
  if (sample.seconds_before && sample.seconds_after) {
    figures += text("<br>kernel time {} → {}", seconds_text(*sample.seconds_before),
                    seconds_text(*sample.seconds_after));
  }
  return text(R"(<div class="fusion"><h3>{} <span class="muted">× {}</span></h3>)"
              "<p>{}<br><span class=\"muted\">at {}</span></p>{}</div>\n",
              html_text(rewrite.kind), sample.count, figures, html_text(rewrite.node),
              rewrite_drawing(rewrite));
}

std::string fusions_section(const RewriteDetails& details) {
  if (details.fusions.empty()) return "";
  std::vector<const FusionSample*> largest_first;
  for (const FusionSample& sample : details.fusions) largest_first.push_back(&sample);
  std::ranges::stable_sort(largest_first, std::greater(),
                           [](auto* sample) { return sample->rewrite.removed.size(); });
  std::string cards;
  for (const FusionSample* sample : largest_first) cards += fusion_card(*sample);
  std::string caption = "One of each kind. Point at a node or a letter to see its name.";
  if (!details.timing_sizes.empty()) {
    caption += text(
        " Errors are shares of the result's scale. Times are for one thread at {}, counted from "
        "the nearest results that both models have.",
        html_text(details.timing_sizes));
  }
  return text("<h2>Fusions</h2><p class=\"muted\">{}</p>\n<div class=\"fusions\">\n{}</div>\n",
              caption, cards);
}

std::string depth_section(std::span<const DiffLine> lines) {
  std::vector<ErrorPoint> points;
  for (const DiffLine& line : lines) {
    if (!line.a || !line.b || !is_float(line.a->dtype)) continue;
    points.push_back({line.b->op, line.b->name, line.comparison.relative_error,
                      line.mark == DiffMark::Different});
  }
  if (points.empty()) return "";
  return "<h2>Error along the model</h2><p class=\"muted\">The largest difference in each result "
         "that both models compute, as a share of its scale.</p>\n" +
         error_drawing(points, /*lowest=*/-8, /*highest=*/-4);
}

std::string rounding_section(const std::optional<PrecisionResult>& precision) {
  if (!precision || precision->layers.empty()) return "";
  std::vector<ErrorPoint> points;
  for (const LayerError& layer : precision->layers) {
    const bool is_kept = std::ranges::count(precision->kept, layer.name, &KeptNode::name) > 0;
    points.push_back({layer.op, layer.name, layer.error, is_kept});
  }
  return text(
      R"(<h2>Error by layer</h2><p class="muted">How far {} has moved the result of each layer )"
      "with a weight, the layers before it included. Red layers keep a higher precision.</p>\n{}",
      precision_name(precision->type), error_drawing(points, /*lowest=*/-3, /*highest=*/-2));
}

std::string misses_section(const Journal& journal) {
  std::string rows;
  for (const NearMiss& miss : near_misses(journal)) {
    rows +=
        text("<tr><th>{}</th><td class=\"number\">{}</td><td>{}</td><td>{}</td><td>{}</td></tr>\n",
             html_text(miss.first->rule), miss.nodes.size(), html_text(miss.places()),
             html_text(miss.first->reason), html_text(miss.first->advice));
  }
  if (rows.empty()) return "<h2>Near misses</h2><p class=\"muted\">None.</p>\n";
  return "<h2>Near misses</h2><table "
         "class=\"misses\"><thead><tr><th>Fusion</th><th>Times</th><th>Where</th>"
         "<th>Why not</th><th>Try</th></tr></thead>\n" +
         rows + "</table>\n";
}

std::string side_cells(const std::optional<ResultSummary>& side) {
  if (!side) return "<td colspan=\"4\"></td>";
  return text(R"(<td>{0}</td><td class="muted">{1}</td><td>{2}</td>)"
              R"(<td class="name" title="{3}"><bdi>{3}</bdi></td>)",
              type_text(*side), side->fingerprint, html_text(without_domain(side->op)),
              html_text(side->name));
}

std::string line_row(const DiffLine& line, bool is_divergence) {
  const char* style = line.mark == DiffMark::Different ? " class=\"bad\""
                      : line.mark == DiffMark::OnlyA   ? " class=\"removed\""
                      : line.mark == DiffMark::OnlyB   ? " class=\"added\""
                                                       : "";
  return text("<tr{}{}><td>{}</td>{}{}<td>{}</td></tr>\n", style,
              is_divergence ? " id=\"divergence\"" : "", static_cast<char>(line.mark),
              side_cells(line.a), side_cells(line.b), remark_on(line));
}

std::string lines_section(std::span<const DiffLine> lines, std::optional<size_t> divergence,
                          const std::string& sizes, std::string_view left, std::string_view right) {
  if (lines.empty()) return "";
  const size_t first =
      lines.size() > kMaxRows ? std::max(divergence.value_or(0), kMaxRows / 2) - kMaxRows / 2 : 0;
  const size_t end = std::min(lines.size(), first + kMaxRows);
  std::string rows;
  for (size_t index = first; index < end; ++index)
    rows += line_row(lines[index], index == divergence);
  std::string caption = text("At {}: {}.", html_text(sizes), tally_text(lines));
  if (end - first < lines.size()) caption += text(" Lines {} to {} are listed.", first + 1, end);
  if (divergence) caption += " <a href=\"#divergence\">Go to the first divergence.</a>";
  return text(
      R"(<h2>Results side by side</h2><p class="muted">{}</p>{}<div class="scroll">)"
      R"(<table class="lines"><thead><tr><th></th><th colspan="4">{}</th>)"
      "<th colspan=\"4\">{}</th><th>Error</th></tr></thead><tbody>\n{}</tbody></table></div>\n{}",
      caption, kFilter, left, right, rows, kFilterScript);
}

}  // namespace

std::string html_report(const OptimizeResult& result) {
  const std::string subject = text("{} → {}", result.before.path, result.after.path);
  const RewriteDetails& details = result.details;
  return html_page("onnx-opt: " + result.before.path,
                   verdict_block(verdict_of(result), subject, all_warnings(result)) +
                       facts_table(facts_of(result)) + rounding_section(result.precision) +
                       operators_section(result) + fusions_section(details) +
                       depth_section(details.side_by_side) + misses_section(result.journal) +
                       lines_section(details.side_by_side, std::nullopt, details.sizes, "A: before",
                                     "B: after"));
}

std::string html_report(const DiffResult& result) {
  const std::string subject = text("A: {} · B: {}", result.name_a, result.name_b);
  return html_page(
      "onnx-opt diff: " + subject,
      verdict_block(verdict_of(result), subject, {}) + facts_table(facts_of(result)) +
          depth_section(result.lines) +
          lines_section(result.lines, result.first_divergence, result.sizes, "A", "B"));
}

}  // namespace onnx_opt
