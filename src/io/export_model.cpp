#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "io/proto.hpp"

namespace onnx_opt {
namespace {

using onnx::AttributeProto;

/// The doc strings and metadata that reading kept, by the name of what they describe.
template <class Proto>
class Remarks {
 public:
  explicit Remarks(google::protobuf::RepeatedPtrField<Proto>& list) : list_(list) {
    for (const Proto& remark : list) by_name_.emplace(remark.name(), remark);
    list.Clear();
  }

  bool has(const std::string& name) const { return by_name_.contains(name); }

  Proto& add(const std::string& name) {
    Proto& entry = *list_.Add();
    if (const auto found = by_name_.find(name); found != by_name_.end()) entry = found->second;
    entry.set_name(name);
    return entry;
  }

 private:
  google::protobuf::RepeatedPtrField<Proto>& list_;
  std::unordered_map<std::string, Proto> by_name_;
};

void describe_value(const Value& value, onnx::TypeProto& proto) {
  auto& type = *proto.mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(value.dtype));
  if (!value.shape) return;
  auto& shape = *type.mutable_shape();
  for (const Dim& dim : *value.shape) {
    auto& axis = *shape.add_dim();
    if (!dim.is_constant()) {
      axis.set_dim_param(dim.to_string());
    } else if (dim.offset() >= 0) {
      axis.set_dim_value(dim.offset());
    }
  }
}

void describe_axes(const std::vector<DeclaredAxis>& axes, onnx::TensorShapeProto& shape) {
  // With the rank unchanged, each axis keeps its denotation, and a dynamic one its spelling as -1.
  if (shape.dim_size() != axes.size()) {
    shape.clear_dim();
    while (shape.dim_size() < axes.size()) shape.add_dim();
  }
  for (int index = 0; index < shape.dim_size(); ++index) {
    auto& dim = *shape.mutable_dim(index);
    if (axes[index].size) {
      dim.set_dim_value(*axes[index].size);
    } else if (!axes[index].name.empty()) {
      dim.set_dim_param(axes[index].name);
    } else if (dim.dim_value() >= 0) {
      dim.clear_value();
    }
  }
}

void export_port(const Port& port, onnx::ValueInfoProto& proto) {
  restore_extras(port.extras, proto);
  proto.set_name(port.name);
  if (port.dtype == DType::Undefined) {
    if (!proto.has_type() && port.value->dtype != DType::Undefined)
      describe_value(*port.value, *proto.mutable_type());
    return;
  }
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(port.dtype));
  if (port.axes) {
    describe_axes(*port.axes, *type.mutable_shape());
  } else {
    type.clear_shape();
  }
}

struct Exporter {
  bool value_info;
  const TensorExporter& export_tensor;
  bool has_constants = false;

  void set(AttributeProto& proto, int64_t number) {
    proto.set_type(AttributeProto::INT);
    proto.set_i(number);
  }
  void set(AttributeProto& proto, float number) {
    proto.set_type(AttributeProto::FLOAT);
    proto.set_f(number);
  }
  void set(AttributeProto& proto, const std::string& chars) {
    proto.set_type(AttributeProto::STRING);
    proto.set_s(chars);
  }
  void set(AttributeProto& proto, const Tensor& tensor) {
    proto.set_type(AttributeProto::TENSOR);
    export_tensor(tensor, *proto.mutable_t());
  }
  void set(AttributeProto& proto, const Ints& numbers) {
    proto.set_type(AttributeProto::INTS);
    proto.mutable_ints()->Assign(numbers.begin(), numbers.end());
  }
  void set(AttributeProto& proto, const std::vector<float>& numbers) {
    proto.set_type(AttributeProto::FLOATS);
    proto.mutable_floats()->Assign(numbers.begin(), numbers.end());
  }
  void set(AttributeProto& proto, const std::vector<std::string>& strings) {
    proto.set_type(AttributeProto::STRINGS);
    for (const std::string& chars : strings) proto.add_strings(chars);
  }
  void set(AttributeProto& proto, const std::shared_ptr<Graph>& subgraph) {
    proto.set_type(AttributeProto::GRAPH);
    export_graph(*subgraph, *proto.mutable_g());
  }
  void set(AttributeProto& proto, const OpaqueAttribute& opaque) {
    restore_extras(opaque.proto, proto);
  }

  void export_node(const Node& node, onnx::NodeProto& proto) {
    restore_extras(node.extras, proto);
    proto.set_op_type(node.op);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    if (!node.name.empty()) proto.set_name(node.name);
    for (const Value* input : node.inputs()) proto.add_input(input ? input->name : "");
    for (const Value* output : node.outputs()) proto.add_output(output ? output->name : "");
    Remarks attributes(*proto.mutable_attribute());
    for (const Attribute& attribute : node.attributes) {
      AttributeProto& entry = attributes.add(attribute.name);
      std::visit([&](const auto& content) { set(entry, content); }, attribute.content);
    }
  }

  /// A sparse initializer has a sparse type, which operators refuse; a Constant's result is dense.
  static void export_sparse(const std::string& name, const onnx::SparseTensorProto& tensor,
                            onnx::NodeProto& proto) {
    proto.set_op_type("Constant");
    proto.add_output(name);
    AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name("sparse_value");
    attribute.set_type(AttributeProto::SPARSE_TENSOR);
    *attribute.mutable_sparse_tensor() = tensor;
  }

  void export_initializer(const Tensor& tensor, onnx::TensorProto& proto) const {
    const auto* compact = compact_form<onnx::TensorProto>(tensor);
    if (!compact) return export_tensor(tensor, proto);
    const std::string name = proto.name();
    proto = *compact;
    proto.set_name(name);
  }

  void export_graph(const Graph& graph, onnx::GraphProto& proto) {
    restore_extras(graph.extras, proto);
    proto.set_name(graph.name.empty() ? "graph" : graph.name);
    Remarks initializers(*proto.mutable_initializer());
    Remarks annotations(*proto.mutable_value_info());

    for (const Port& port : graph.inputs()) {
      export_port(port, *proto.add_input());
      if (port.default_value) export_initializer(port.default_value, initializers.add(port.name));
    }
    for (const Value* constant : graph.constants()) {
      const auto* sparse = compact_form<onnx::SparseTensorProto>(constant->constant);
      if (sparse && graph.scope().opset() >= 11) {
        export_sparse(constant->name, *sparse, *proto.add_node());
        continue;
      }
      export_initializer(constant->constant, initializers.add(constant->name));
      has_constants = true;
    }
    for (const Node* node : graph.nodes()) {
      export_node(*node, *proto.add_node());
      for (const Value* output : node->outputs()) {
        if (!output) continue;
        const bool is_described = !output->is_output() && output->dtype != DType::Undefined;
        if (!annotations.has(output->name) && !(value_info && is_described)) continue;
        auto& annotation = annotations.add(output->name);
        if (is_described) describe_value(*output, *annotation.mutable_type());
      }
    }
    for (const Port& port : graph.outputs()) export_port(port, *proto.add_output());
  }
};

}  // namespace

void export_node(const Node& node, const TensorExporter& export_tensor, onnx::NodeProto& proto) {
  Exporter{false, export_tensor}.export_node(node, proto);
}

void export_model(const Model& model, bool value_info, const TensorExporter& export_tensor,
                  onnx::ModelProto& proto) {
  restore_extras(model.extras, proto);
  Exporter exporter{value_info, export_tensor};
  exporter.export_graph(model.graph(), *proto.mutable_graph());
  for (const OpsetImport& opset : model.scope().opsets) {
    auto& import = *proto.add_opset_import();
    import.set_domain(opset.domain);
    import.set_version(opset.version);
  }
  // IR 3 brought opset imports, and IR 4 initializers that are not inputs.
  proto.set_ir_version(std::max<int64_t>(model.ir_version, exporter.has_constants ? 4 : 3));
}

}  // namespace onnx_opt
