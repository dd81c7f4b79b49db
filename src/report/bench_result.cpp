#include "report/bench_result.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "report/digest.hpp"
#include "report/escape.hpp"
#include "report/figure_table.hpp"
#include "report/html_page.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;
using Table = FigureTable;

constexpr double kMilliseconds = 1000;

std::string_view caveat(const BenchResult& result) {
  if (result.runtime)
    return "Operators are those of the graph that the runtime made, timed by its profiler in extra "
           "runs.";
  return "These are the timings of onnx-opt's own executor. --runtime gives those of ONNX Runtime.";
}

std::string letter_of(size_t model) { return model == 0 ? "A" : "B"; }

std::string speed_up_text(double before, double after) {
  return after > 0 ? text("{:.2f}x", before / after) : "";
}

std::string conditions_text(const BenchResult& result) {
  return text("{} at {}, on {} with {}.", counted(std::ssize(result.models[0].runs.seconds), "run"),
              result.sizes, counted(result.threads, "thread"),
              result.runtime ? runtime_text(*result.runtime) : result.instruction_set);
}

Table models_table(const BenchResult& result) {
  Table table = {{"Model", "Minimum", "Median", "Spread", "Peak memory"}};
  for (size_t index = 0; index < result.models.size(); ++index) {
    const ModelTiming& model = result.models[index];
    table.push_back({letter_of(index) + ": " + model.name, seconds_text(model.runs.minimum()),
                     seconds_text(model.runs.median()), text("{:.1f}%", 100 * model.runs.spread()),
                     bytes_text(model.peak_bytes)});
  }
  if (result.models.size() == 2) {
    const ModelTiming& a = result.models[0];
    const ModelTiming& b = result.models[1];
    table.push_back({"Speed-up of B", speed_up_text(a.runs.minimum(), b.runs.minimum()),
                     speed_up_text(a.runs.median(), b.runs.median()), "", ""});
  }
  return table;
}

Table fusions_table(const BenchResult& result) {
  Table table = {{"Fusion", "Count", "A nodes", "A time", "B nodes", "B time", "Speed-up"}};
  for (const auto& [kind, count, before, after] : result.fusions) {
    table.push_back({kind, count_text(count), count_text(before.nodes),
                     seconds_text(before.seconds), count_text(after.nodes),
                     seconds_text(after.seconds), speed_up_text(before.seconds, after.seconds)});
  }
  return table;
}

/// Those of all models, by the longest time in any of them.
std::vector<std::string> operator_order(const BenchResult& result) {
  std::vector<OperatorTime> all;
  for (const ModelTiming& model : result.models) {
    all.insert(all.end(), model.operators.begin(), model.operators.end());
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const OperatorTime& entry) { return entry.time.seconds; });
  std::vector<std::string> order;
  for (const OperatorTime& entry : all) {
    if (std::ranges::find(order, entry.op) == order.end()) order.push_back(entry.op);
  }
  return order;
}

Table operators_table(const BenchResult& result) {
  Table table = {{"Operator"}};
  for (size_t index = 0; index < result.models.size(); ++index) {
    table[0].push_back(letter_of(index) + " nodes");
    table[0].push_back(letter_of(index) + " time");
  }
  for (const std::string& op : operator_order(result)) {
    Row& row = table.emplace_back(Row{without_domain(op)});
    for (const ModelTiming& model : result.models) {
      const auto found = std::ranges::find(model.operators, op, &OperatorTime::op);
      const bool has = found != model.operators.end();
      row.push_back(has ? count_text(found->time.nodes) : "");
      row.push_back(has ? seconds_text(found->time.seconds) : "");
    }
  }
  return table;
}

std::vector<Table> tables_of(const BenchResult& result) {
  std::vector<Table> tables = {models_table(result), fusions_table(result),
                               operators_table(result)};
  std::erase_if(tables, [](const Table& table) { return table.size() == 1; });
  return tables;
}

std::string markdown_of(const BenchResult& result) {
  std::string page = text("### onnx-opt bench\n\n{}\n", markdown_text(conditions_text(result)));
  for (const Table& table : tables_of(result)) page += "\n" + table_markdown(table);
  return text("{}\n{}\n", page, caveat(result));
}

std::string html_of(const BenchResult& result) {
  std::string body = text("<h1>onnx-opt bench</h1><p>{}</p><p class=\"muted\">{}</p>\n",
                          html_text(conditions_text(result)), caveat(result));
  for (const Table& table : tables_of(result)) {
    body += text("<h2>{}s</h2>{}", table[0][0], table_html(table));
  }
  return html_page("onnx-opt bench: " + result.models[0].name, body);
}

Json json_of(const NodeTime& time) {
  Json json;
  json["nodes"] = time.nodes;
  json["ms"] = time.seconds * kMilliseconds;
  return json;
}

Json json_of(const ModelTiming& model) {
  Json json;
  json["name"] = valid_utf8(model.name);
  json["runs"] = model.runs.seconds.size();
  json["min_ms"] = model.runs.minimum() * kMilliseconds;
  json["median_ms"] = model.runs.median() * kMilliseconds;
  json["spread"] = model.runs.spread();
  json["peak_bytes"] = model.peak_bytes;
  json["weight_bytes"] = model.weight_bytes;
  json["operators"] = Json::object();
  for (const auto& [op, time] : model.operators) json["operators"][valid_utf8(op)] = json_of(time);
  return json;
}

Json json_of(const BenchResult& result) {
  Json json;
  json["schema_version"] = kReportSchemaVersion;
  json["command"] = "bench";
  json["note"] = caveat(result);
  json["sizes"] = valid_utf8(result.sizes);
  json["instruction_set"] = result.instruction_set;
  json["runtime"] = nullptr;
  if (const auto& runtime = result.runtime)
    json["runtime"] = {
        {"name", runtime->name}, {"release", runtime->release}, {"provider", runtime->provider}};
  json["threads"] = result.threads;
  for (const ModelTiming& model : result.models) json["models"].push_back(json_of(model));
  json["fusions"] = Json::object();
  for (const FusionTime& fusion : result.fusions) {
    Json& entry = json["fusions"][valid_utf8(fusion.kind)];
    entry["count"] = fusion.count;
    entry["before"] = json_of(fusion.before);
    entry["after"] = json_of(fusion.after);
  }
  return json;
}

}  // namespace

std::string render_report(const BenchResult& result, ReportFormat format) {
  if (format == ReportFormat::Json) return json_of(result).dump(2) + "\n";
  return format == ReportFormat::Markdown ? markdown_of(result) : html_of(result);
}

std::string bench_text(const BenchResult& result, const TextStyle& style) {
  std::string page = wrapped("", printable(conditions_text(result)), style);
  for (const Table& table : tables_of(result)) {
    page += "\n" + table_text(table, style);
  }
  return page + "\n" + wrapped("", caveat(result), style);
}

}  // namespace onnx_opt
