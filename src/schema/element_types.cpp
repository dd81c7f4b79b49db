#include "schema/element_types.hpp"

#include <onnx/defs/parser.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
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

bool takes_type(const Parameter& formal, DType type) {
  const std::string name =
      text("tensor({})", onnx::PrimitiveTypeNameMap::ToString(static_cast<int32_t>(type)));
  return std::ranges::any_of(formal.GetTypes(),
                             [&](const std::string* allowed) { return *allowed == name; });
}

std::optional<Float16Form> standard_form(const Node& node, const onnx::OpSchema& schema) {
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
    // A type that neither the schema nor an attribute settles follows an operand's.
    if (is_float32(output) && !form.outputs.back() && !node.is("Cast") &&
        !node.find_attribute("dtype") && std::ranges::any_of(parameter.GetTypes(), is_half))
      return std::nullopt;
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

std::optional<DType> unfit_type(std::span<Value* const> values,
                                const std::vector<Parameter>& formals) {
  for (size_t index = 0; index < values.size() && !formals.empty(); ++index) {
    const DType type = values[index] ? values[index]->dtype : DType::Undefined;
    if (type != DType::Undefined && !takes_type(parameter_at(formals, index), type)) return type;
  }
  return std::nullopt;
}

std::optional<DType> refused_input_type(const Node& node) {
  const onnx::OpSchema* schema = find_schema(node);
  return schema ? unfit_type(node.inputs(), schema->inputs()) : std::nullopt;
}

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
  // Its definition adds a float32 constant, whatever the operand's type.
  if (node.is("MeanVarianceNormalization")) return std::nullopt;
  const onnx::OpSchema* schema = find_schema(node);
  std::optional<Float16Form> form = schema ? standard_form(node, *schema) : contrib_form(node);
  if (!form || std::ranges::count(form->inputs, true) == 0) return std::nullopt;
  return form;
}

}  // namespace onnx_opt
