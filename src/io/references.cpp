#include "io/references.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/first_few.hpp"
#include "io/proto.hpp"

namespace onnx_opt {
namespace {

using Names = std::set<std::string>;
using ValuesByName = std::unordered_map<std::string, Value*>;

constexpr std::string_view kTrainingPort = "A port that onnx-opt adds for training_info";

template <class Proto>
Proto parsed(const std::string& extras) {
  Proto proto;
  restore_extras(extras, proto);
  return proto;
}

void add_values(const Graph& graph, ValuesByName& values) {
  for (const Port& port : graph.inputs()) values.emplace(port.name, port.value);
  for (Value* constant : graph.constants()) values.emplace(constant->name, constant);
  for (const Node* node : graph.nodes()) {
    for (Value* output : node->outputs()) {
      if (output) values.emplace(output->name, output);
    }
  }
}

ValuesByName main_values(const Model& model) {
  ValuesByName values;
  add_values(model.graph(), values);
  return values;
}

ValuesByName all_values(const Model& model) {
  ValuesByName values = main_values(model);
  for (const Node* node : all_nodes(model.graph())) {
    for (const Graph* subgraph : node->subgraphs()) add_values(*subgraph, values);
  }
  return values;
}

void add_reads(const onnx::GraphProto& graph, Names& names) {
  for (const auto& output : graph.output()) names.insert(output.name());
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(node.input().begin(), node.input().end());
    // Gradient names its variables and its result in attributes.
    for (const auto& attribute : node.attribute()) {
      names.insert(attribute.s());
      names.insert(attribute.strings().begin(), attribute.strings().end());
    }
    for_each_subgraph(node, [&](const onnx::GraphProto& body) { add_reads(body, names); });
  }
}

/// These include names that the training graphs define themselves.
struct TrainingNames {
  Names updated;
  Names all;
};

TrainingNames training_names(const Model& model) {
  const auto proto = parsed<onnx::ModelProto>(model.extras);
  TrainingNames names;
  for (const auto& training : proto.training_info()) {
    add_reads(training.algorithm(), names.all);
    for (const auto& binding : training.initialization_binding())
      names.updated.insert(binding.key());
    for (const auto& binding : training.update_binding()) {
      names.updated.insert(binding.key());
      names.all.insert(binding.value());
    }
  }
  names.all.insert(names.updated.begin(), names.updated.end());
  return names;
}

Port training_port(Value& value) {
  onnx::ValueInfoProto mark;
  mark.set_doc_string(std::string(kTrainingPort));
  return {.name = value.name, .value = &value, .extras = mark.SerializeAsString()};
}

void make_overridable(Value& weight) {
  Port port = training_port(weight);
  port.dtype = weight.dtype;
  port.default_value = weight.constant;
  port.axes.emplace();
  for (const int64_t size : weight.constant.dims()) port.axes->push_back({size, ""});
  Value* input = weight.graph().add_input(std::move(port));
  input->dtype = weight.dtype;
  Graph::replace_uses(weight, *input);
}

void settle_training_info(Model& model, const Model& original, std::vector<std::string>& warnings) {
  const Names names = training_names(model).all;
  if (names.empty()) return;
  const ValuesByName before = main_values(original);
  const ValuesByName after = main_values(model);
  const auto gone = std::ranges::find_if(names, [&](const std::string& name) {
    return before.contains(name) && !after.contains(name);
  });
  if (gone == names.end()) return;
  warnings.push_back(text("training_info is left out, because it needs the tensor '{}'", *gone));
  auto proto = parsed<onnx::ModelProto>(model.extras);
  proto.clear_training_info();
  model.extras = proto.SerializeAsString();
}

class AnnotationSettler {
 public:
  AnnotationSettler(const Model& model, const Model& original)
      : model_(model), original_(original) {}

  /// The tensors whose annotations were removed.
  std::vector<std::string> gone;

  void settle(Graph& graph) {
    for (const Node* node : graph.nodes()) {
      for (Graph* subgraph : node->subgraphs()) settle(*subgraph);
    }
    auto proto = parsed<onnx::GraphProto>(graph.extras);
    if (proto.quantization_annotation().empty()) return;
    if (before_.empty()) {
      before_ = all_values(original_);
      after_ = all_values(model_);
    }
    google::protobuf::RepeatedPtrField<onnx::TensorAnnotation> kept;
    for (const auto& annotation : proto.quantization_annotation()) {
      if (after_.contains(annotation.tensor_name()) && restore_parameters(annotation, graph)) {
        *kept.Add() = annotation;
      } else {
        gone.push_back(annotation.tensor_name());
      }
    }
    *proto.mutable_quantization_annotation() = kept;
    graph.extras = proto.SerializeAsString();
  }

 private:
  bool restore_parameters(const onnx::TensorAnnotation& annotation, Graph& graph) {
    for (const auto& parameter : annotation.quant_parameter_tensor_names()) {
      const std::string& name = parameter.value();
      if (after_.contains(name)) continue;
      const auto earlier = before_.find(name);
      if (earlier == before_.end() || !earlier->second->constant) return false;
      after_[name] = graph.add_constant(name, earlier->second->constant);
    }
    return true;
  }

  const Model& model_;
  const Model& original_;
  ValuesByName before_;
  ValuesByName after_;
};

}  // namespace

bool has_training_info(const Model& model) {
  return !parsed<onnx::ModelProto>(model.extras).training_info().empty();
}

void add_training_ports(Model& model) {
  const TrainingNames names = training_names(model);
  if (names.all.empty()) return;
  const ValuesByName values = main_values(model);
  for (const std::string& name : names.all) {
    const auto found = values.find(name);
    if (found == values.end()) continue;
    Value& value = *found->second;
    if (value.constant && names.updated.contains(name)) {
      make_overridable(value);
    } else if (!value.is_input() && !value.is_output()) {
      model.graph().add_output(training_port(value));
    }
  }
  model.graph().tidy();
}

void remove_training_ports(onnx::GraphProto& graph) {
  const auto is_added = [](const auto& port) { return port.doc_string() == kTrainingPort; };
  for (auto* ports : {graph.mutable_input(), graph.mutable_output()})
    ports->erase(std::remove_if(ports->begin(), ports->end(), is_added), ports->end());
}

std::vector<std::string> settle_references(Model& model, const Model& original) {
  std::vector<std::string> warnings;
  settle_training_info(model, original, warnings);
  AnnotationSettler annotations(model, original);
  annotations.settle(model.graph());
  if (!annotations.gone.empty()) {
    warnings.push_back(text("quantization_annotation is left out for tensors that are gone: {}",
                            first_few(annotations.gone)));
  }
  return warnings;
}

}  // namespace onnx_opt
