#include "schema/inference.hpp"

#include <onnx/shape_inference/implementation.h>

#include <algorithm>

#include "io/proto.hpp"
#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

/// Inference reads lists of sizes and scales, never weights.
constexpr int64_t kLargestReadTensor = 4096;

/// Names symbolic sizes for libonnx, and recognizes those that come back.
class Symbols {
 public:
  void describe(const Dims& dims, onnx::TensorShapeProto& shape) {
    for (const Dim& dim : dims) {
      if (dim.is_constant()) {
        shape.add_dim()->set_dim_value(dim.offset());
        continue;
      }
      const size_t index = std::ranges::find(dims_, dim) - dims_.begin();
      if (index == dims_.size()) dims_.push_back(dim);
      shape.add_dim()->set_dim_param(std::to_string(index));
    }
  }

  std::optional<Dim> recognize(const onnx::TensorShapeProto::Dimension& dim) const {
    if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
    for (size_t index = 0; dim.has_dim_param() && index < dims_.size(); ++index) {
      if (dim.dim_param() == std::to_string(index)) return dims_[index];
    }
    return std::nullopt;
  }

 private:
  Dims dims_;
};

Tensor known_content(const Value& value) {
  if (value.constant)
    return value.constant.size() <= kLargestReadTensor ? value.constant : Tensor();
  if (!value.elements || !value.shape || !is_integer(value.dtype)) return {};
  const auto numbers = constants_of(*value.elements);
  const auto dims = constants_of(*value.shape);
  if (!numbers || !dims || element_count(*dims) != numbers->size()) return {};
  return Tensor::from_ints(value.dtype, *dims, *numbers);
}

class NodeContext final : public onnx::InferenceContext {
 public:
  explicit NodeContext(const Node& node)
      : node_(node), inputs_(node.inputs().size()), outputs_(node.outputs().size()) {
    export_node(node, copy_to_proto, proto_);
    for (size_t index = 0; index < inputs_.size(); ++index) {
      if (const Value* value = node.input(index)) describe(*value, inputs_[index]);
    }
  }

  void infer(const onnx::OpSchema& schema) {
    try {
      if (schema.has_type_and_shape_inference_function()) {
        schema.GetTypeAndShapeInferenceFunction()(*this);
      } else if (schema.HasFunction()) {
        infer_through(*schema.GetFunction());
      }
    } catch (const std::exception&) {
      // The element types are settled first, and hold even where the shapes are unusable.
      for (onnx::TypeProto& type : outputs_) {
        if (type.has_tensor_type()) type.mutable_tensor_type()->clear_shape();
      }
    }
    const auto is_untyped = [](const onnx::TypeProto& type) { return type.value_case() == 0; };
    if (std::ranges::any_of(outputs_, is_untyped)) infer_from_constraints(schema);
  }

  std::vector<InferredType> results() const {
    std::vector<InferredType> results;
    for (const onnx::TypeProto& type : outputs_) {
      InferredType& result = results.emplace_back();
      if (!type.has_tensor_type()) continue;
      result.dtype = static_cast<DType>(type.tensor_type().elem_type());
      if (!type.tensor_type().has_shape()) continue;
      result.shape.emplace();
      for (const auto& dim : type.tensor_type().shape().dim())
        result.shape->push_back(symbols_.recognize(dim));
    }
    return results;
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    for (const auto& attribute : proto_.attribute()) {
      if (attribute.name() == name) return &attribute;
    }
    return nullptr;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    const Input& input = inputs_.at(index);
    return node_.input(index) ? &input.type : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    const Input& input = inputs_.at(index);
    return input.content ? &*input.content : nullptr;
  }
  const onnx::TensorShapeProto* getSymbolicInput(size_t index) const override {
    const Input& input = inputs_.at(index);
    return input.elements ? &*input.elements : nullptr;
  }
  const onnx::SparseTensorProto* getInputSparseData(size_t) const override { return nullptr; }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string&) override {
    return nullptr;
  }

 private:
  struct Input {
    onnx::TypeProto type;
    std::optional<onnx::TensorProto> content;
    std::optional<onnx::TensorShapeProto> elements;
  };

  void describe(const Value& value, Input& input) {
    auto& type = *input.type.mutable_tensor_type();
    type.set_elem_type(static_cast<int32_t>(value.dtype));
    if (value.shape) symbols_.describe(*value.shape, *type.mutable_shape());
    if (const Tensor content = known_content(value)) {
      copy_to_proto(content, input.content.emplace());
    } else if (value.elements && value.rank() == 1) {
      symbols_.describe(*value.elements, input.elements.emplace());
    }
  }

  void infer_through(const onnx::FunctionProto& body) {
    std::vector<onnx::TypeProto> types;
    for (const Input& input : inputs_) types.push_back(input.type);
    types = onnx::shape_inference::InferFunctionOutputTypes(
        body, types, {proto_.attribute().begin(), proto_.attribute().end()});
    types.resize(outputs_.size());
    outputs_ = std::move(types);
  }

  /// An output's element type often follows from the schema's type constraints alone.
  void infer_from_constraints(const onnx::OpSchema& schema) {
    const auto constraint_of = [](const auto& formals, size_t index) {
      return formals[std::min(index, formals.size() - 1)];
    };
    if (schema.inputs().empty() || schema.outputs().empty()) return;
    for (size_t out = 0; out < outputs_.size(); ++out) {
      const auto formal = constraint_of(schema.outputs(), out);
      for (size_t in = 0; in < inputs_.size() && outputs_[out].value_case() == 0; ++in) {
        const int32_t type = inputs_[in].type.tensor_type().elem_type();
        if (type != 0 && formal.GetIsHomogeneous() &&
            constraint_of(schema.inputs(), in).GetTypeStr() == formal.GetTypeStr())
          outputs_[out].mutable_tensor_type()->set_elem_type(type);
      }
    }
  }

  const Node& node_;
  onnx::NodeProto proto_;
  Symbols symbols_;
  std::vector<Input> inputs_;
  std::vector<onnx::TypeProto> outputs_;
};

}  // namespace

std::vector<InferredType> infer_types(const Node& node) {
  const onnx::OpSchema* schema = find_schema(node);
  if (!schema || !node.subgraphs().empty() || node.inputs().size() < schema->min_input())
    return std::vector<InferredType>(node.outputs().size());
  NodeContext context(node);
  context.infer(*schema);
  return context.results();
}

bool rejects_shapes(const Node& node) {
  const onnx::OpSchema* schema = find_schema(node);
  const auto is_untyped = [](const Value* value) {
    return value && value->dtype == DType::Undefined;
  };
  if (!schema || !schema->has_type_and_shape_inference_function() || !node.subgraphs().empty() ||
      node.inputs().size() < schema->min_input() || std::ranges::any_of(node.inputs(), is_untyped))
    return false;
  try {
    NodeContext context(node);
    schema->GetTypeAndShapeInferenceFunction()(context);
    return false;
  } catch (const std::exception& error) {
    return std::string_view(error.what()).starts_with("[ShapeInferenceError]");
  }
}

}  // namespace onnx_opt
