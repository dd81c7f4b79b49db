#include <algorithm>

#include "io/proto.hpp"
#include "schema/operators.hpp"
#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

constexpr const char* kBodyDomain = "function-body";

bool has_body(const onnx::OpSchema& schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

/// An operator has a body for each opset at which the operators in it changed. Some have only
/// bodies for later opsets than their own.
int best_version(const std::vector<int>& ascending, int64_t opset) {
  const auto later = std::ranges::upper_bound(ascending, opset);
  return later == ascending.begin() ? ascending.front() : *std::prev(later);
}

/// The node with its attributes' defaults spelled out, and values named by position.
onnx::NodeProto call_of(const Node& node, const onnx::OpSchema& schema) {
  onnx::NodeProto call;
  export_node(node, copy_to_proto, call);
  for (const auto& [name, attribute] : schema.attributes()) {
    if (!node.find_attribute(name) && attribute.default_value.has_type())
      *call.add_attribute() = attribute.default_value;
  }
  for (int index = 0; index < call.input_size(); ++index)
    call.set_input(index, node.input(index) ? text("input:{}", index) : "");
  for (int index = 0; index < call.output_size(); ++index)
    call.set_output(index, node.output(index) ? text("output:{}", index) : "");
  return call;
}

bool build_function(const onnx::OpSchema& schema, int64_t opset,
                    const onnx::FunctionBodyBuildContext& context, onnx::FunctionProto& function) {
  if (schema.HasContextDependentFunction()) {
    const int version = best_version(schema.context_dependent_function_opset_versions(), opset);
    try {
      return schema.BuildContextDependentFunction(context, function, version);
    } catch (const std::exception&) {
      return false;
    }
  }
  const auto* body = schema.GetFunction(best_version(schema.function_opset_versions(), opset));
  if (body) function = *body;
  return body != nullptr;
}

}  // namespace

bool has_function_body(const Node& node) {
  const onnx::OpSchema* schema = find_schema(node);
  return schema && has_body(*schema) && node.subgraphs().empty();
}

std::vector<std::string> operators_with_function_body() {
  std::vector<std::string> names;
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (schema.domain().empty() && has_body(schema)) names.push_back(schema.Name());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<Model> function_body(const Node& node, const std::vector<onnx::TypeProto>& types) {
  if (!has_function_body(node)) return std::nullopt;
  const onnx::OpSchema* schema = find_schema(node);

  // A model that calls the body as a local function, which importing it inlines.
  onnx::ModelProto proto;
  onnx::GraphProto& graph = *proto.mutable_graph();
  onnx::NodeProto& call = *graph.add_node() = call_of(node, *schema);
  onnx::FunctionProto& function = *proto.add_functions();
  const onnx::FunctionBodyBuildContextImpl context(call, types);
  if (!build_function(*schema, node.opset(), context, function)) return std::nullopt;
  function.set_name(node.op);
  function.set_domain(kBodyDomain);
  call.set_domain(kBodyDomain);
  proto.set_ir_version(onnx::IR_VERSION);
  *proto.mutable_opset_import() = function.opset_import();

  for (int index = 0; index < call.input_size(); ++index) {
    if (call.input(index).empty()) continue;
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(call.input(index));
    input.mutable_type()->mutable_tensor_type()->set_elem_type(
        types.at(index).tensor_type().elem_type());
  }
  for (const std::string& name : call.output()) {
    if (!name.empty()) graph.add_output()->set_name(name);
  }
  TensorTable tensors;
  return import_model(proto, tensors);
}

std::optional<Model> function_body(const Node& node, std::span<const Tensor> inputs) {
  std::vector<onnx::TypeProto> types(std::max(inputs.size(), node.inputs().size()));
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) continue;
    auto& type = *types[index].mutable_tensor_type();
    type.set_elem_type(static_cast<int32_t>(inputs[index].dtype()));
    auto& shape = *type.mutable_shape();
    for (const int64_t size : inputs[index].dims()) shape.add_dim()->set_dim_value(size);
  }
  return function_body(node, types);
}

}  // namespace onnx_opt
