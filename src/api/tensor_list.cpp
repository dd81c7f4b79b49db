#include "api/tensor_list.hpp"

#include <algorithm>
#include <cctype>

#include "api/files.hpp"
#include "api/option_text.hpp"
#include "edit/names.hpp"
#include "report/escape.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

bool holds_in_order(std::string_view name, const std::vector<std::string>& pieces) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const std::string& piece : pieces) {
    const auto found = std::ranges::search(name, piece, {}, lower, lower);
    if (found.empty()) return false;
    name = {found.end(), name.end()};
  }
  return true;
}

TensorOverview overview_of(const Value& tensor) {
  const Node* node = tensor.producer();
  TensorOverview overview{
      .name = tensor.name,
      .type = text("{}{}", tensor.dtype == DType::Undefined ? "?" : dtype_name(tensor.dtype),
                   tensor.shape ? dims_text(*tensor.shape) : "[...]"),
      .op = node ? node->full_op() : "input"};
  for (const Value* source : node ? node->inputs() : std::span<Value* const>()) {
    if (source && !source->constant) overview.sources.push_back(source->name);
  }
  return overview;
}

}  // namespace

std::vector<TensorOverview> list_tensors(const std::string& path, std::string_view pattern,
                                         Links links) {
  Model model = load_model(path, links);
  ShapeAnalysis(model).run();
  const std::vector<std::string> pieces = split_words(pattern, "*");
  std::vector<TensorOverview> tensors;
  for (const Value* tensor : named_tensors(model)) {
    const Node* node = tensor->producer();
    const bool matches =
        holds_in_order(tensor->name, pieces) ||
        (node && (holds_in_order(node->op, pieces) || holds_in_order(node->name, pieces)));
    if (matches && !tensor->constant) tensors.push_back(overview_of(*tensor));
  }
  return tensors;
}

// Names are there to be copied, so none is shortened.
std::string tensor_list_text(const std::vector<TensorOverview>& tensors, const TextStyle& style) {
  if (tensors.empty()) return "No tensor of the main graph matches.\n";
  std::string lines;
  for (const auto& [name, type, op, sources] : tensors) {
    lines +=
        text("{}  {}  {}{}\n", painted(printable(name), Colour::Bold, style), printable(type),
             printable(op), sources.empty() ? "" : printable(text("({})", join(sources, ", "))));
  }
  return lines;
}

}  // namespace onnx_opt
