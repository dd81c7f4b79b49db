#include "schema/text_functions.hpp"

#include <onnx/defs/parser.h>

#include <algorithm>

#include "io/proto.hpp"
#include "schema/element_types.hpp"
#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

using onnx::AttributeProto;

/// The IR has no references, so they become strings that no text can spell.
constexpr std::string_view kReferenceMark{"\0@", 2};

/// libonnx spells a position as "(line: 3 column: 14)".
std::string place_of(onnx::OnnxParser& parser, const std::string& file) {
  std::string position = parser.GetCurrentPos();
  position[position.find(' ', position.find_first_of("0123456789"))] = '/';
  std::erase_if(position, [](char c) { return c != '/' && (c < '0' || c > '9'); });
  std::ranges::replace(position, '/', ':');
  return text("{}:{}", file, position);
}

void mark_references(onnx::NodeProto& node) {
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.ref_attr_name().empty()) continue;
    attribute.set_type(AttributeProto::STRING);
    attribute.set_s(std::string(kReferenceMark) + attribute.ref_attr_name());
    attribute.clear_ref_attr_name();
    if (node.op_type() == "Constant") node.set_op_type(std::string(kBoundConstant));
  }
}

Model body_of(const onnx::FunctionProto& function) {
  onnx::ModelProto proto;
  proto.set_ir_version(onnx::IR_VERSION);
  *proto.mutable_opset_import() = function.opset_import();
  onnx::GraphProto& graph = *proto.mutable_graph();
  for (const std::string& name : function.input()) graph.add_input()->set_name(name);
  for (const std::string& name : function.output()) graph.add_output()->set_name(name);
  *graph.mutable_node() = function.node();
  std::ranges::for_each(*graph.mutable_node(), mark_references);
  TensorTable tensors;
  return import_model(proto, tensors);
}

std::optional<Attribute::Content> content_of(const AttributeProto& proto) {
  switch (proto.type()) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return proto.f();
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return Ints(proto.ints().begin(), proto.ints().end());
    default:
      return std::nullopt;
  }
}

}  // namespace

std::vector<TextFunction> parse_functions(const std::string& source, const std::string& file) {
  std::vector<TextFunction> functions;
  onnx::OnnxParser parser(source.c_str());
  while (!parser.EndOfInput()) {
    const std::string start = place_of(parser, file);
    onnx::FunctionProto function;
    std::string fault;
    try {
      if (const auto status = parser.Parse(function); !status.IsOK()) fault = status.ErrorMessage();
    } catch (const std::exception&) {
      fault = "a number is malformed or out of range";
    }
    // Its first lines repeat the position and the text.
    if (!fault.empty()) fail("{}: {}", place_of(parser, file), fault.substr(fault.rfind('\n') + 1));
    try {
      functions.push_back({function.name(), start, body_of(function)});
    } catch (const Error& error) {
      fail("{}: in {}, {}", start, function.name(), error.what());
    }
  }
  return functions;
}

std::optional<std::string> reference_in(const Attribute& attribute) {
  const auto* content = std::get_if<std::string>(&attribute.content);
  if (!content || !content->starts_with(kReferenceMark)) return std::nullopt;
  return content->substr(kReferenceMark.size());
}

Attributes effective_attributes(const Node& node) {
  Attributes attributes = node.attributes;
  const onnx::OpSchema* schema = find_schema(node);
  if (!schema) return attributes;
  for (const auto& [name, formal] : schema->attributes()) {
    if (node.find_attribute(name)) continue;
    if (auto content = content_of(formal.default_value))
      attributes.push_back({name, std::move(*content)});
  }
  return attributes;
}

std::optional<std::string> standard_objection(const Node& node) {
  if (!node.domain.empty()) return std::nullopt;
  const onnx::OpSchema* schema = find_schema(node);
  if (!schema) return text("opset {} has no {}", node.opset(), node.op);
  onnx::NodeProto proto;
  export_node(node, copy_to_proto, proto);
  try {
    schema->Verify(proto);
  } catch (const std::exception& error) {
    return text("at opset {}: {}", node.opset(), error.what());
  }
  if (const auto type = refused_input_type(node))
    return text("{} does not take {}", node.op, dtype_name(*type));
  return std::nullopt;
}

}  // namespace onnx_opt
