#include "schema/checker.hpp"

#include <onnx/checker.h>

#include <algorithm>

#include "io/proto.hpp"
#include "schema/operators.hpp"
#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

[[noreturn]] void reject(const Node& node, const std::string& fault) {
  fail("{} node '{}' {}. No runtime loads this; fix the code that built the graph", node.full_op(),
       node.label(), fault);
}

void require_operands(const Node& node, std::span<Value* const> values,
                      const std::vector<OpSchema::FormalParameter>& formals, bool are_inputs) {
  const std::string_view role = are_inputs ? "input" : "output";
  for (size_t index = 0; index < formals.size(); ++index) {
    const OpSchema::FormalParameter& formal = formals[index];
    const auto rest = values.subspan(std::min(index, values.size()));
    const bool lacking =
        formal.GetOption() == OpSchema::Variadic
            ? rest.size() < formal.GetMinArity() ||
                  (are_inputs && std::ranges::find(rest, nullptr) != rest.end())
            : formal.GetOption() == OpSchema::Single && (rest.empty() || !rest.front());
    if (lacking) reject(node, text("lacks its {} '{}'", role, formal.GetName()));
  }
}

bool has_type(const Attribute& attribute, AttributeProto::AttributeType type) {
  // In the order of Attribute::Content's alternatives; the last is for all other types.
  constexpr AttributeProto::AttributeType kTypes[] = {
      AttributeProto::INT,  AttributeProto::FLOAT,  AttributeProto::STRING,  AttributeProto::TENSOR,
      AttributeProto::INTS, AttributeProto::FLOATS, AttributeProto::STRINGS, AttributeProto::GRAPH};
  static_assert(std::size(kTypes) + 1 == std::variant_size_v<Attribute::Content>);
  return std::ranges::find(kTypes, type) - kTypes == attribute.content.index();
}

void require_attributes(const Node& node, const OpSchema& schema) {
  for (const auto& [name, formal] : schema.attributes()) {
    const Attribute* attribute = node.find_attribute(name);
    if (!attribute && formal.required) reject(node, text("lacks the attribute '{}'", name));
    if (attribute && !has_type(*attribute, formal.type))
      reject(node, text("has the attribute '{}' with the wrong type", name));
  }
}

/// libonnx's shape inference divides by these.
void require_positive_attributes(const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    const std::string& name = attribute.name;
    if (name != "strides" && name != "dilations" && name != "kernel_shape" && name != "group" &&
        name != "blocksize")
      continue;
    const Ints numbers = node.ints_attr(name, {node.int_attr(name, 1)});
    if (std::ranges::any_of(numbers, [](int64_t n) { return n <= 0 || n > INT32_MAX; }))
      reject(node, text("has the impossible {} {}", name, list_text(numbers)));
  }
}

void require_fitting_subgraphs(const Node& node) {
  size_t inputs = node.inputs().size();
  size_t outputs = node.outputs().size();
  if (node.is("If")) {
    inputs = 0;
  } else if (node.is("Loop")) {
    // The body also takes the iteration number and the condition, and returns the condition.
    inputs = std::max<size_t>(inputs, 2);
    if (++outputs < inputs - 1) reject(node, "has fewer outputs than loop-carried values");
  } else if (node.is("Scan") && node.opset() >= 9) {
    const int64_t scanned = node.int_attr("num_scan_inputs", 0);
    if (scanned < 1 || scanned > inputs || inputs - scanned > outputs)
      reject(node, "has a num_scan_inputs that does not fit its inputs and outputs");
  } else {
    return;
  }
  for (const Graph* body : node.subgraphs()) {
    if (body->inputs().size() == inputs && body->outputs().size() == outputs) continue;
    reject(node, text("needs a subgraph with {} inputs and {} outputs, but has one with {} and {}",
                      inputs, outputs, body->inputs().size(), body->outputs().size()));
  }
}

void require_well_formed(const Node& node) {
  if (const auto required = required_contrib_inputs(node)) {
    for (size_t index = 0; index < *required; ++index) {
      if (!node.input(index)) reject(node, text("lacks input {}", index));
    }
    if (!node.output()) reject(node, "lacks its output");
  }
  const OpSchema* schema = find_schema(node);
  // ONNX Runtime had some operators, such as LayerNormalization, before the standard did.
  const OpSchema* closest = schema ? schema : find_schema(node.op, newest_opset(), node.domain);
  if (!closest) return;
  require_operands(node, node.inputs(), closest->inputs(), true);
  require_operands(node, node.outputs(), closest->outputs(), false);
  require_positive_attributes(node);
  require_fitting_subgraphs(node);
  if (!schema || node.opset() > newest_opset()) return;

  require_attributes(node, *schema);
  if (node.inputs().size() > schema->max_input())
    reject(node, text("has {} inputs, too many at opset {}", node.inputs().size(), node.opset()));
  if (node.outputs().size() > schema->max_output())
    reject(node, text("has {} outputs, too many at opset {}", node.outputs().size(), node.opset()));
}

bool has_operator(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes,
                  const std::string& op) {
  return std::ranges::any_of(nodes, [&](const onnx::NodeProto& node) {
    bool found = node.op_type() == op;
    for_each_subgraph(node, [&](const onnx::GraphProto& graph) {
      found = found || has_operator(graph.node(), op);
    });
    return found;
  });
}

}  // namespace

void require_well_formed(const Model& model) {
  for (const Node* node : all_nodes(model.graph())) require_well_formed(*node);
}

bool functions_use(const Model& model, const std::string& op) {
  onnx::ModelProto extras;
  return extras.ParseFromString(model.extras) &&
         std::ranges::any_of(extras.functions(), [&](const onnx::FunctionProto& function) {
           return has_operator(function.node(), op);
         });
}

std::optional<std::string> checker_objection(const Model& model, bool full) {
  TensorTable tensors;
  onnx::ModelProto proto;
  export_model(
      model, true,
      [&](const Tensor& tensor, onnx::TensorProto& entry) { tensors.store(tensor, entry); }, proto);
  try {
    onnx::checker::check_model(proto, full);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace onnx_opt
