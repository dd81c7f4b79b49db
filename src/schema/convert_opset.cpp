// libonnx's converter drops metadata, takes quadratic time and changes the results of several
// operators (Resize, Hardmax), so it serves only for the opsets before 7.

#include <algorithm>
#include <cctype>

#include "io/proto.hpp"
#include "ir/cloner.hpp"
#include "schema/inference.hpp"
#include "schema/operators.hpp"
#include "schema/opset_changes.hpp"
#include "schema/registry.hpp"

// Its header defines every adapter inline, which takes longer to compile than this whole layer.
namespace onnx::version_conversion {
ModelProto ConvertVersion(const ModelProto& mp_in, int target_version);
}

namespace onnx_opt {
namespace {

constexpr int64_t kOldestOwnOpset = 7;

/// The IR version that was current when an opset came out.
int64_t ir_version_for(int64_t opset) {
  constexpr int64_t kFirstOpsetOfIr4Onward[] = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + (std::ranges::upper_bound(kFirstOpsetOfIr4Onward, opset) - kFirstOpsetOfIr4Onward);
}

bool is_default(const Attribute& attribute, const onnx::OpSchema& schema) {
  const auto formal = schema.attributes().find(attribute.name);
  if (formal == schema.attributes().end()) return false;
  if (const auto* dilations = std::get_if<Ints>(&attribute.content))
    return attribute.name == "dilations" && std::ranges::count(*dilations, 1) == dilations->size();
  const onnx::AttributeProto& fallback = formal->second.default_value;
  return (fallback.has_i() && attribute.content == Attribute::Content(fallback.i())) ||
         (fallback.has_f() && attribute.content == Attribute::Content(fallback.f())) ||
         (fallback.has_s() && attribute.content == Attribute::Content(fallback.s()));
}

void require_allowed_types(const DraftNode& draft, std::span<Value* const> values,
                           const std::vector<onnx::OpSchema::FormalParameter>& formals) {
  for (size_t index = 0; index < values.size() && !formals.empty(); ++index) {
    if (!values[index] || values[index]->dtype == DType::Undefined) continue;
    const DType dtype = values[index]->dtype;
    std::string name =
        text("tensor({})", onnx::TensorProto::DataType_Name(static_cast<int>(dtype)));
    for (char& c : name) c = static_cast<char>(std::tolower(c));
    const auto& allowed = formals[std::min(index, formals.size() - 1)].GetTypes();
    if (std::ranges::none_of(allowed, [&](const std::string* type) { return *type == name; }))
      draft.refuse(text("it does not take {} there", dtype_name(dtype)));
  }
}

/// Settles what the schemas do say: attributes, inputs and types that one version lacks.
void fit_to_schema(DraftNode& draft, const onnx::OpSchema& source, const onnx::OpSchema& target) {
  std::erase_if(draft.attributes, [&](const Attribute& attribute) {
    if (target.attributes().contains(attribute.name)) return false;
    if (!is_default(attribute, source))
      draft.refuse(text("its attribute '{}' does not exist there", attribute.name));
    return true;
  });
  while (draft.inputs.size() > target.max_input() && !draft.inputs.back()) draft.inputs.pop_back();
  if (draft.inputs.size() > target.max_input() || draft.inputs.size() < target.min_input() ||
      draft.original.outputs().size() > target.max_output())
    draft.refuse("it has other inputs or outputs there");
  if (target.SinceVersion() > source.SinceVersion()) return;
  require_allowed_types(draft, draft.inputs, target.inputs());
  require_allowed_types(draft, draft.original.outputs(), target.outputs());
}

onnx::TypeProto type_of(const Value* value) {
  onnx::TypeProto proto;
  if (!value || value->dtype == DType::Undefined) return proto;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(value->dtype));
  return proto;
}

void copy_facts(const Value& from, Value& to) {
  if (from.dtype != DType::Undefined) to.dtype = from.dtype;
  to.shape = from.shape;
  to.elements = from.elements;
}

/// Rebuilds a graph node by node in a model of another opset.
class Converter {
 public:
  void convert_graph(const Graph& graph, Graph& into) {
    into.name = graph.name;
    into.extras = graph.extras;
    for (const Port& port : graph.inputs()) {
      Value* input = into.add_input(port);
      copy_facts(*port.value, *input);
      copies_.map(*port.value, *input);
    }
    for (const Value* constant : graph.constants()) copies_.copy_constant(*constant, into);
    for (const Node* node : graph.nodes()) convert_node(*node, into);
    for (Port port : graph.outputs()) {
      port.value = copies_.find(port.value);
      into.add_output(std::move(port));
    }
  }

 private:
  DraftNode draft_of(const Node& node, Graph& into) {
    DraftNode draft{.original = node, .graph = into, .op = node.op, .attributes = node.attributes};
    for (const Value* input : node.inputs()) draft.inputs.push_back(copies_.find(input));
    for (Attribute& attribute : draft.attributes) {
      auto* subgraph = std::get_if<std::shared_ptr<Graph>>(&attribute.content);
      if (!subgraph) continue;
      auto converted = std::make_shared<Graph>(into.scope());
      convert_graph(**subgraph, *converted);
      *subgraph = std::move(converted);
    }
    return draft;
  }

  void convert_node(const Node& node, Graph& into) {
    DraftNode draft = draft_of(node, into);
    if (!node.domain.empty()) return add(draft);
    const onnx::OpSchema* source = find_schema(node);
    if (!source) {
      // ONNX Runtime has these in the standard domain at every opset.
      if (node.is("LayerNormalization|SimplifiedLayerNormalization")) return add(draft);
      draft.refuse("it is not a standard operator");
    }
    if (source != find_schema(node.op, draft.target()) || source->Deprecated()) {
      apply_opset_changes(draft);
      const onnx::OpSchema* target = find_schema(draft.op, draft.target());
      if (!target) return expand(draft);
      fit_to_schema(draft, *source, *target);
    }
    add(draft);
  }

  void add(DraftNode& draft) {
    const Node& original = draft.original;
    std::vector<std::string> names;
    for (const Value* output : original.outputs()) names.push_back(output ? output->name : "");
    if (draft.finish) names[0] = draft.graph.scope().fresh_name(names[0]);
    Node* node = draft.graph.add_node("", draft.inputs, names, std::move(draft.attributes));
    node->op = draft.op;
    node->domain = original.domain;
    node->name = original.name;
    node->extras = original.extras;
    for (size_t index = 0; index < names.size(); ++index) {
      if (!original.output(index)) continue;
      const bool needs_finish = index == 0 && draft.finish;
      Value* result = needs_finish ? draft.finish(node->output()) : node->output(index);
      stand_in(*original.output(index), *result);
    }
  }

  void stand_in(const Value& original, Value& result) {
    result.name = original.name;
    copy_facts(original, result);
    copies_.map(original, result);
  }

  /// Spells an operator that the target lacks in terms of older ones.
  void expand(const DraftNode& draft) {
    std::vector<onnx::TypeProto> types;
    for (const Value* input : draft.inputs) types.push_back(type_of(input));
    std::optional<Model> body = function_body(draft.original, types);
    if (!body) draft.refuse("the operator does not exist there");
    prepare_body(body->graph(), draft);

    Converter inner;
    auto input = body->graph().inputs().begin();
    for (Value* actual : draft.inputs) {
      if (actual) inner.copies_.map(*input++->value, *actual);
    }
    for (const Value* constant : body->graph().constants())
      inner.copies_.copy_constant(*constant, draft.graph);
    try {
      for (const Node* node : body->graph().nodes()) inner.convert_node(*node, draft.graph);
    } catch (const Error&) {
      draft.refuse("the operator does not exist there, nor all that defines it");
    }
    auto output = body->graph().outputs().begin();
    for (const Value* original : draft.original.outputs()) {
      if (original) stand_in(*original, *inner.copies_.find(output++->value));
    }
  }

  /// Gives a function body's values their element types, and names that are free in the model.
  static void prepare_body(const Graph& body, const DraftNode& call) {
    const auto rename = [&](Value& value) {
      value.name = call.graph.scope().fresh_name(call.original.label() + "_" + value.name);
    };
    for (Value* constant : body.constants()) rename(*constant);
    for (const Node* node : body.nodes()) {
      const std::vector<InferredType> types = infer_types(*node);
      for (size_t index = 0; index < types.size(); ++index) {
        if (!node->output(index)) continue;
        node->output(index)->dtype = types[index].dtype;
        rename(*node->output(index));
      }
    }
  }

  Cloner copies_;
};

/// So that no helper takes the name of a value that is converted later.
void reserve_result_names(const Model& model, Scope& scope) {
  for (const Node* node : all_nodes(model.graph())) {
    for (const Value* output : node->outputs()) {
      if (output) scope.reserve_name(output->name);
    }
  }
}

Model convert_with_libonnx(const Model& model, int64_t version) {
  Model settled = model.clone();
  settle_names(settled);
  TensorTable tensors;
  onnx::ModelProto proto;
  export_model(
      settled, true,
      [&](const Tensor& tensor, onnx::TensorProto& entry) { tensors.store(tensor, entry); }, proto);
  try {
    proto = onnx::version_conversion::ConvertVersion(proto, static_cast<int>(version));
  } catch (const std::exception& error) {
    fail("cannot convert from opset {} to {}: {}", model.opset(), version, error.what());
  }
  Model result = import_model(proto, tensors);
  result.extras = model.extras;
  result.graph().extras = model.graph().extras;
  return result;
}

}  // namespace

Model convert_opset(const Model& model, int64_t version) {
  const int64_t source = model.opset();
  if (version == source) return model.clone();
  if (version < kOldestOwnOpset || std::max(source, version) > newest_opset()) {
    fail("cannot convert from opset {} to {}: the possible targets are {} to {}, from {} at most",
         source, version, kOldestOwnOpset, newest_opset(), newest_opset());
  }
  if (source > 0 && source < kOldestOwnOpset)
    return convert_opset(convert_with_libonnx(model, kOldestOwnOpset), version);

  Model result;
  result.ir_version = std::max(model.ir_version, ir_version_for(version));
  result.extras = model.extras;
  result.scope().opsets = model.scope().opsets;
  result.scope().set_opset("", version);
  reserve_result_names(model, result.scope());
  Converter().convert_graph(model.graph(), result.graph());
  result.graph().tidy();
  return result;
}

}  // namespace onnx_opt
