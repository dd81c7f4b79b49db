#include "api/inspect.hpp"

#include <algorithm>
#include <array>

#include "api/files.hpp"
#include "api/input_axes.hpp"
#include "base/text.hpp"
#include "report/numbers.hpp"

namespace onnx_opt {
namespace {

using enum TextTable::Column;

std::vector<PortOverview> describe(std::span<const Port> ports) {
  std::vector<PortOverview> result;
  for (const Port& port : ports) {
    result.push_back({.name = port.name,
                      .type = std::string(port.dtype == DType::Undefined ? "(no tensor type)"
                                                                         : dtype_name(port.dtype)),
                      .shape = port.axes ? axes_text(*port.axes) : "",
                      .has_default = static_cast<bool>(port.default_value)});
  }
  return result;
}

void count_weights(const Graph& graph, ModelOverview& overview) {
  const auto count = [&overview](const Tensor& tensor) {
    overview.weight_elements += tensor.size();
    overview.weight_bytes += std::ssize(tensor.bytes());
  };
  for (const Value* value : graph.constants()) count(value->constant);
  for (const Port& port : graph.inputs()) count(port.default_value);
}

std::string facts_text(const ModelOverview& overview, const TextStyle& style) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : overview.opsets) {
    opsets.push_back(text("{} {}", domain.empty() ? "ai.onnx" : domain, version));
  }
  TextTable table({Left, Elastic});
  table.add_row({"Model", overview.summary.path});
  table.add_row({"Size", bytes_text(overview.summary.bytes) +
                             (overview.external_data ? ", with external data" : "")});
  table.add_row({"Weights", text("{} in {}", counted(overview.weight_elements, "element"),
                                 bytes_text(overview.weight_bytes))});
  if (const auto& arithmetic = overview.arithmetic) {
    table.add_row({"Multiply-adds",
                   text("{} at {}", amount_text(arithmetic->multiply_adds[0]), arithmetic->sizes)});
  }
  table.add_row({"IR version", text("{}", overview.ir_version)});
  table.add_row({"Opsets", join(opsets, ", ")});
  table.add_row({"Nodes", count_text(overview.summary.nodes())});
  return table.render(style);
}

std::string ports_text(const std::vector<PortOverview>& ports, const TextStyle& style) {
  TextTable table({Elastic, Left, Elastic}, /*indent=*/2);
  for (const PortOverview& port : ports) {
    table.add_row({port.name, port.type, port.shape + (port.has_default ? " (optional)" : "")});
  }
  return table.render(style);
}

std::string operators_text(const ModelSummary& summary, const TextStyle& style) {
  auto operators = summary.operators;
  std::ranges::stable_sort(operators, [](auto& a, auto& b) { return a.second > b.second; });
  TextTable table({Elastic, Right}, /*indent=*/2);
  for (const auto& [op, count] : operators) table.add_row({op, count_text(count)});
  return table.render(style);
}

}  // namespace

ModelOverview inspect(const std::string& path, Links links) {
  StoredSize size;
  const Model model = load_model(path, links, &size);
  ModelOverview overview{.summary = summarize(model, path, size),
                         .external_data = size.external_data,
                         .ir_version = model.ir_version,
                         .opsets = model.scope().opsets,
                         .inputs = describe(model.graph().inputs()),
                         .outputs = describe(model.graph().outputs())};
  overview.arithmetic = count_arithmetic(std::array{&model});
  count_weights(model.graph(), overview);
  for (const Node* node : all_nodes(model.graph())) {
    for (const Graph* subgraph : node->subgraphs()) count_weights(*subgraph, overview);
  }
  return overview;
}

std::string overview_text(const ModelOverview& overview, const TextStyle& style) {
  const auto section = [&style](std::string_view heading, const std::string& body) {
    return text("\n{}\n{}", painted(heading, Colour::Bold, style), body);
  };
  return facts_text(overview, style) + section("Inputs", ports_text(overview.inputs, style)) +
         section("Outputs", ports_text(overview.outputs, style)) +
         section("Operators", operators_text(overview.summary, style));
}

}  // namespace onnx_opt
