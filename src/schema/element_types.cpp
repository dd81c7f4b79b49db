#include "schema/element_types.hpp"

#include <algorithm>
#include <set>

#include "schema/operators.hpp"
#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

using Parameter = onnx::OpSchema::FormalParameter;

bool is_float32(const Value* value) { return value && value->dtype == DType::Float; }

/// The last one stands for any number of values.
const Parameter& parameter_at(const std::vector<Parameter>& parameters, size_t index) {
  return parameters.at(std::min(index, parameters.size() - 1));
}

Float16Form standard_form(const Node& node, const onnx::OpSchema& schema) {
  const auto is_half = [](onnx::DataType type) { return *type == "tensor(float16)"; };
  Float16Form form;
  std::set<std::string> changed;
  for (const Value* input : node.inputs()) {
    const Parameter& parameter = parameter_at(schema.inputs(), form.inputs.size());
    form.inputs.push_back(is_float32(input) && std::ranges::any_of(parameter.GetTypes(), is_half));
    if (form.inputs.back()) changed.insert(parameter.GetTypeStr());
  }
  for (const Value* output : node.outputs()) {
    const Parameter& parameter = parameter_at(schema.outputs(), form.outputs.size());
    form.outputs.push_back(is_float32(output) && changed.contains(parameter.GetTypeStr()));
  }
  return form;
}

/// These have one float type, but for the statistics of a normalization.
Float16Form contrib_form(const Node& node) {
  Float16Form form;
  for (const Value* input : node.inputs()) form.inputs.push_back(is_float32(input));
  for (const Value* output : node.outputs()) {
    const size_t index = form.outputs.size();
    const bool is_statistic = node.op.starts_with("Skip") && (index == 1 || index == 2);
    form.outputs.push_back(is_float32(output) && !is_statistic);
  }
  return form;
}

}  // namespace

std::optional<Float16Form> float16_form(const Node& node) {
  const auto is_untyped = [](const Value* value) {
    return value && value->dtype == DType::Undefined;
  };
  if (!is_known_operator(node) || !node.subgraphs().empty() ||
      std::ranges::any_of(node.inputs(), is_untyped) ||
      std::ranges::any_of(node.outputs(), is_untyped)) {
    return std::nullopt;
  }
  // A bit pattern is another one in another type.
  if (node.is("BitCast")) return std::nullopt;
  const onnx::OpSchema* schema = find_schema(node);
  Float16Form form = schema ? standard_form(node, *schema) : contrib_form(node);
  if (std::ranges::count(form.inputs, true) == 0) return std::nullopt;
  return form;
}

}  // namespace onnx_opt
