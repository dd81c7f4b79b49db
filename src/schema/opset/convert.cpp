// libonnx's converter is not used: it drops metadata, takes quadratic time and changes the results
// of several operators (Resize, Hardmax, and broadcasting before opset 7).

#include <algorithm>

#include "io/proto.hpp"
#include "ir/cloner.hpp"
#include "schema/operators.hpp"
#include "schema/opset/changes.hpp"
#include "schema/opset/spelling.hpp"
#include "schema/registry.hpp"

namespace onnx_opt {
namespace {

/// The IR version that was current when an opset came out.
int64_t ir_version_for(int64_t opset) {
  constexpr int64_t kFirstOpsetOfIr4Onward[] = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  return 3 + (std::ranges::upper_bound(kFirstOpsetOfIr4Onward, opset) - kFirstOpsetOfIr4Onward);
}

/// The oldest IR version that has the element type, which other domains use at any opset.
int64_t ir_version_for(DType type) {
  constexpr DType kFirstTypeOfIr9Onward[] = {DType::Float8E4M3FN, DType::UInt4, DType::Float4E2M1,
                                             DType::Float8E8M0, DType::UInt2};
  const auto later = std::ranges::upper_bound(kFirstTypeOfIr9Onward, type) - kFirstTypeOfIr9Onward;
  return later == 0 ? 3 : 8 + later;
}

/// Runtimes refuse an IR version that is newer than they are, whatever the opset.
int64_t oldest_ir_version(const Model& model) {
  // Before version 4, an initializer that is an input could not be overridden.
  int64_t version = std::max<int64_t>(ir_version_for(model.opset()), 4);
  onnx::ModelProto extras;
  if (extras.ParseFromString(model.extras) && extras.functions_size() > 0)
    version = std::max<int64_t>(version, 8);
  for (const onnx::FunctionProto& function : extras.functions()) {
    if (!function.overload().empty()) version = std::max<int64_t>(version, 10);
  }
  for (const Node* node : all_nodes(model.graph())) {
    for (const Value* input : node->inputs()) {
      if (input) version = std::max(version, ir_version_for(input->dtype));
    }
  }
  return version;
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

std::optional<DType> unfit_type(const DraftNode& draft, const onnx::OpSchema& target) {
  const std::optional<DType> of_inputs = unfit_type(draft.inputs, target.inputs());
  return of_inputs ? of_inputs : unfit_type(draft.original.outputs(), target.outputs());
}

/// Settles what the schemas do say: attributes and inputs that one version lacks.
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
}

onnx::TypeProto type_of(const Value* value) {
  onnx::TypeProto proto;
  if (!value || value->dtype == DType::Undefined) return proto;
  auto& type = *proto.mutable_tensor_type();
  type.set_elem_type(static_cast<int32_t>(value->dtype));
  if (!value->shape) return proto;
  auto& shape = *type.mutable_shape();
  for (const Dim& size : *value->shape) {
    auto& axis = *shape.add_dim();
    if (size.is_constant()) axis.set_dim_value(size.offset());
  }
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
      if (auto body = spell_out(node, draft.target())) return expand(draft, *body);
      apply_opset_changes(draft);
      const onnx::OpSchema* target = find_schema(draft.op, draft.target());
      if (!target) return expand(draft, standard_body(draft));
      fit_to_schema(draft, *source, *target);
      const bool is_lowered = target->SinceVersion() <= source->SinceVersion();
      if (const auto narrow = is_lowered ? unfit_type(draft, *target) : std::nullopt) {
        const std::optional<Model> body = spell_wider(node, draft.target(), *narrow);
        if (!body) draft.refuse(text("it does not take {} there", dtype_name(*narrow)));
        return expand(draft, *body);
      }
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

  static Model standard_body(const DraftNode& draft) {
    std::vector<onnx::TypeProto> types;
    for (const Value* input : draft.original.inputs()) types.push_back(type_of(input));
    std::optional<Model> body = function_body(draft.original, types);
    if (!body) draft.refuse("the operator does not exist there");
    auto input = body->graph().inputs().begin();
    for (const Value* actual : draft.original.inputs()) {
      if (actual) copy_facts(*actual, *input++->value);
    }
    for (const Node* node : all_nodes(body->graph())) infer_results(*node);
    return std::move(*body);
  }

  /// Puts `body`, converted in its turn, in the place of the node.
  void expand(const DraftNode& draft, const Model& body) {
    rename_values(body.graph(), draft);
    Converter inner;
    auto input = body.graph().inputs().begin();
    for (const Value* actual : draft.original.inputs()) {
      if (actual) inner.copies_.map(*input++->value, *copies_.find(actual));
    }
    for (const Value* constant : body.graph().constants())
      inner.copies_.copy_constant(*constant, draft.graph);
    for (const Node* node : body.graph().nodes()) {
      try {
        inner.convert_node(*node, draft.graph);
      } catch (const Error& error) {
        const std::string_view message = error.what();
        const std::string_view reason = message.substr(message.rfind(": ") + 2);
        draft.refuse(node->op == draft.original.op
                         ? std::string(reason)
                         : text("it is spelled there with {}, and {}", node->op, reason));
      }
    }
    auto output = body.graph().outputs().begin();
    for (const Value* original : draft.original.outputs()) {
      if (original) stand_in(*original, *inner.copies_.find(output++->value));
    }
  }

  /// Gives a body's values names that are free in the model.
  static void rename_values(const Graph& body, const DraftNode& call) {
    const auto fresh = [&](const std::string& name) {
      return call.graph.scope().fresh_name(call.original.label() + "_" + name);
    };
    const auto rename = [&](Value* value) {
      if (value) value->name = fresh(value->name);
    };
    std::ranges::for_each(body.constants(), rename);
    for (const Node* node : all_nodes(body)) {
      std::ranges::for_each(node->outputs(), rename);
      for (Graph* subgraph : node->subgraphs()) {
        for (Port& port : subgraph->inputs()) port.name = port.value->name = fresh(port.name);
        for (Port& port : subgraph->outputs()) port.name = fresh(port.name);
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

}  // namespace

std::optional<DType> dtype_spelled(const std::string& name) {
  onnx::TensorProto::DataType type{};
  if (!onnx::TensorProto::DataType_Parse(name, &type)) return std::nullopt;
  return static_cast<DType>(type);
}

Model convert_opset(const Model& model, int64_t version) {
  const int64_t source = model.opset();
  if (version == source) return model.clone();
  if (version < kOldestOpset || std::max(source, version) > newest_opset()) {
    fail("cannot convert from opset {} to {}: the possible targets are {} to {}, from {} at most",
         source, version, kOldestOpset, newest_opset(), newest_opset());
  }
  // The nodes that are added on the way to opset 7 are written as there.
  if (source > 0 && source < kOldestOpset && version > kOldestOpset)
    return convert_opset(convert_opset(model, kOldestOpset), version);

  Model result;
  result.extras = model.extras;
  result.scope().opsets = model.scope().opsets;
  result.scope().set_opset("", version);
  reserve_result_names(model, result.scope());
  Converter().convert_graph(model.graph(), result.graph());
  result.graph().tidy();
  const int64_t needed = oldest_ir_version(result);
  result.ir_version = version < source ? needed : std::max(needed, model.ir_version);
  return result;
}

}  // namespace onnx_opt
