#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "io/limits.hpp"
#include "io/proto.hpp"

namespace onnx_opt {
namespace {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::NodeProto;
using NameSet = std::unordered_set<std::string_view>;

std::string label_of(const NodeProto& node) {
  const bool by_result = node.name().empty() && node.output_size() > 0;
  return text("{} node '{}'", node.op_type(), by_result ? node.output(0) : node.name());
}

[[noreturn]] void fail_defined_twice(const std::string& name) {
  fail("the value '{}' is defined twice. Give each result a name of its own", name);
}

/// Adds the names that `node` reads, those that its subgraphs take from outside included.
void collect_reads(const NodeProto& node, std::vector<std::string_view>& reads, int depth) {
  reads.insert(reads.end(), node.input().begin(), node.input().end());
  for_each_subgraph(node, [&](const GraphProto& graph) {
    require_subgraph_depth(depth + 1);
    NameSet defined;
    std::vector<std::string_view> inner;
    for (const auto& input : graph.input()) defined.insert(input.name());
    for (const auto& tensor : graph.initializer()) defined.insert(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) defined.insert(tensor.values().name());
    for (const NodeProto& member : graph.node()) {
      defined.insert(member.output().begin(), member.output().end());
      collect_reads(member, inner, depth + 1);
    }
    for (const auto& output : graph.output()) inner.push_back(output.name());
    for (const std::string_view name : inner) {
      if (!defined.contains(name)) reads.push_back(name);
    }
  });
}

/// The positions of the nodes in an order in which they can run: the file's, if that is one.
std::vector<int> sorted_nodes(const GraphProto& graph) {
  std::unordered_map<std::string_view, int> producers(graph.node_size());
  for (int index = 0; index < graph.node_size(); ++index) {
    for (const std::string& name : graph.node(index).output()) {
      if (!name.empty() && !producers.emplace(name, index).second) fail_defined_twice(name);
    }
  }

  enum class State : uint8_t { Unseen, Open, Placed };
  struct Visit {
    int node;
    std::vector<std::string_view> reads;
  };
  std::vector<State> states(graph.node_size(), State::Unseen);
  std::vector<Visit> stack;
  std::vector<int> order;
  const auto open = [&](int index) {
    states[index] = State::Open;
    collect_reads(graph.node(index), stack.emplace_back(Visit{index, {}}).reads, 0);
  };
  for (int root = 0; root < graph.node_size(); ++root) {
    if (states[root] == State::Unseen) open(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.reads.empty()) {
        states[visit.node] = State::Placed;
        order.push_back(visit.node);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.reads.back());
      visit.reads.pop_back();
      if (producer == producers.end() || states[producer->second] == State::Placed) continue;
      if (states[producer->second] == State::Open) {
        fail("the graph has a cycle: the value '{}' depends on itself. Fix the code that built it",
             producer->first);
      }
      open(producer->second);
    }
  }
  return order;
}

/// Early exporters left the type out.
AttributeProto::AttributeType type_of(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (proto.ints_size() > 0) return AttributeProto::INTS;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  if (proto.strings_size() > 0) return AttributeProto::STRINGS;
  return AttributeProto::UNDEFINED;
}

Port import_port(const onnx::ValueInfoProto& proto) {
  Port port{.name = proto.name(), .extras = proto.SerializeAsString()};
  if (port.name.empty()) fail("an input or output has no name. Export the model again");
  if (!proto.type().has_tensor_type()) return port;
  const auto& type = proto.type().tensor_type();
  port.dtype = static_cast<DType>(type.elem_type());
  if (!type.has_shape()) return port;
  if (type.shape().dim_size() > kMaxRank)
    fail("'{}' has {} axes, and the limit is {}", port.name, type.shape().dim_size(), kMaxRank);
  port.axes.emplace();
  for (const auto& dim : type.shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    port.axes->push_back({fixed ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return port;
}

/// Keeps, under its name, only what people wrote about a tensor or value.
template <class List>
void keep_only_remarks(List& list) {
  List remarks;
  for (const auto& entry : list) {
    if (entry.doc_string().empty() && entry.metadata_props().empty()) continue;
    auto* remark = remarks.Add();
    remark->set_name(entry.name());
    if (!entry.doc_string().empty()) remark->set_doc_string(entry.doc_string());
    *remark->mutable_metadata_props() = entry.metadata_props();
  }
  list = remarks;
}

/// Strips the node of all that the IR holds, and returns the rest.
std::string take_extras(NodeProto& node) {
  node.clear_input();
  node.clear_output();
  node.clear_name();
  node.clear_op_type();
  node.clear_domain();
  google::protobuf::RepeatedPtrField<AttributeProto> remarks;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.doc_string().empty()) continue;
    AttributeProto* remark = remarks.Add();
    remark->set_name(attribute.name());
    remark->set_doc_string(attribute.doc_string());
  }
  *node.mutable_attribute() = remarks;
  return node.SerializeAsString();
}

std::string take_extras(GraphProto& graph) {
  graph.clear_name();
  graph.clear_node();
  graph.clear_input();
  graph.clear_output();
  graph.clear_sparse_initializer();
  keep_only_remarks(*graph.mutable_initializer());
  keep_only_remarks(*graph.mutable_value_info());
  return graph.SerializeAsString();
}

class GraphImporter {
 public:
  GraphImporter(Graph& graph, TensorTable& tensors, int64_t ir_version, const GraphImporter* outer)
      : graph_(graph),
        tensors_(tensors),
        ir_version_(ir_version),
        outer_(outer),
        depth_(outer ? outer->depth_ + 1 : 0) {}

  void import(GraphProto& proto) {
    require_subgraph_depth(depth_);
    graph_.name = proto.name();
    values_.reserve(proto.node_size() + proto.initializer_size());
    import_inputs_and_initializers(proto);
    for (const int index : sorted_nodes(proto)) import_node(*proto.mutable_node(index));
    for (const auto& output : proto.output()) {
      Port port = import_port(output);
      port.value = find(port.name);
      if (!port.value)
        fail("the output '{}' is undefined: nothing computes it. Remove or rename it", port.name);
      graph_.add_output(std::move(port));
    }
    for (const auto& annotation : proto.value_info()) take_custom_type(annotation);
    for (const auto& annotation : proto.output()) take_custom_type(annotation);
    graph_.extras = take_extras(proto);
  }

 private:
  Value* find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    return outer_ ? outer_->find(name) : nullptr;
  }

  void define(Value& value) {
    if (!values_.emplace(value.name, &value).second) fail_defined_twice(value.name);
  }

  void import_inputs_and_initializers(const GraphProto& proto) {
    NamedTensors initializers;
    for (const auto& tensor : proto.initializer())
      initializers.push_back({tensor.name(), tensors_.load(tensor)});
    for (const auto& tensor : proto.sparse_initializer())
      initializers.push_back({tensor.values().name(), tensors_.load(tensor)});

    std::unordered_map<std::string_view, Tensor*> by_name;
    for (auto& [name, tensor] : initializers) {
      const auto [entry, is_new] = by_name.emplace(name, &tensor);
      if (is_new) continue;
      // Some exporters repeat a shared weight, which ONNX Runtime tolerates.
      if (*entry->second != tensor) fail_defined_twice(name);
      tensor = {};
    }

    for (const auto& input : proto.input()) {
      Port port = import_port(input);
      if (const auto initializer = by_name.find(port.name); initializer != by_name.end()) {
        // Before IR 4 every initializer had to be listed as an input.
        if (ir_version_ < 4) continue;
        port.default_value = std::exchange(*initializer->second, {});
      }
      const DType dtype = port.dtype;
      Value* value = graph_.add_input(std::move(port));
      value->dtype = dtype;
      define(*value);
    }
    for (auto& [name, tensor] : initializers) {
      if (tensor && !name.empty()) define(*graph_.add_constant(name, std::move(tensor)));
    }
  }

  Tensor constant_content(const AttributeProto& proto) {
    const auto floats = [](Ints dims, std::span<const float> values) {
      Tensor tensor = Tensor::allocate(DType::Float, std::move(dims));
      std::ranges::copy(values, tensor.mutable_values<float>().begin());
      return tensor;
    };
    switch (type_of(proto)) {
      case AttributeProto::TENSOR:
        return tensors_.load(proto.t());
      case AttributeProto::SPARSE_TENSOR:
        return tensors_.load(proto.sparse_tensor());
      case AttributeProto::INT:
        return Tensor::list({proto.i()}).reshaped({});
      case AttributeProto::INTS:
        return Tensor::list({proto.ints().begin(), proto.ints().end()});
      case AttributeProto::FLOAT:
        return floats({}, std::vector{proto.f()});
      case AttributeProto::FLOATS:
        return floats({proto.floats_size()},
                      {proto.floats().data(), proto.floats().data() + proto.floats_size()});
      case AttributeProto::STRING:
        return Tensor::from_strings({}, {proto.s()});
      case AttributeProto::STRINGS:
        return Tensor::from_strings({proto.strings_size()},
                                    {proto.strings().begin(), proto.strings().end()});
      default:
        fail("a Constant node's attribute '{}' holds no value", proto.name());
    }
  }

  void import_constant(NodeProto& proto) {
    if (proto.attribute_size() != 1 || proto.output_size() != 1)
      fail("{} must have one attribute and one output. Export the model again", label_of(proto));
    if (proto.output(0).empty()) return;
    AttributeProto& content = *proto.mutable_attribute(0);
    if (content.has_t()) content.mutable_t()->set_name(proto.output(0));  // For error messages.
    define(*graph_.add_constant(proto.output(0), constant_content(content)));
  }

  Attribute::Content attribute_content(AttributeProto& proto) {
    switch (type_of(proto)) {
      case AttributeProto::INT:
        return proto.i();
      case AttributeProto::FLOAT:
        return proto.f();
      case AttributeProto::STRING:
        return proto.s();
      case AttributeProto::TENSOR:
        return tensors_.load(proto.t());
      case AttributeProto::INTS:
        return Ints(proto.ints().begin(), proto.ints().end());
      case AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case AttributeProto::GRAPH: {
        auto subgraph = std::make_shared<Graph>(graph_.scope());
        GraphImporter(*subgraph, tensors_, ir_version_, this).import(*proto.mutable_g());
        return subgraph;
      }
      case AttributeProto::GRAPHS:
        // Passing these through would hide the outer values that they read.
        fail<Unsupported>("the attribute '{}' holds a list of graphs, which is not supported",
                          proto.name());
      default:
        tensors_.embed(proto);
        return OpaqueAttribute{proto.SerializeAsString()};
    }
  }

  void require_import(const NodeProto& proto, const std::string& domain) {
    Scope& scope = graph_.scope();
    if (scope.opset(domain) > 0) return;
    if (domain.empty())
      fail("{} needs an opset, but the model imports none. Set opset_import", label_of(proto));
    // ONNX Runtime runs its own domains without an import.
    scope.set_opset(domain, 1);
  }

  void import_node(NodeProto& proto) {
    if (proto.op_type().empty()) fail("a node has no operator. Export the model again");
    const std::string domain = is_standard_domain(proto.domain()) ? "" : proto.domain();
    require_import(proto, domain);
    if (domain.empty() && proto.op_type() == "Constant") return import_constant(proto);

    std::vector<Value*> inputs;
    for (const std::string& name : proto.input()) {
      inputs.push_back(name.empty() ? nullptr : find(name));
      if (!name.empty() && !inputs.back()) {
        fail("{} reads the undefined value '{}'. Fix the code that built the graph",
             label_of(proto), name);
      }
    }
    Attributes attributes;
    for (AttributeProto& attribute : *proto.mutable_attribute())
      attributes.push_back({attribute.name(), attribute_content(attribute)});

    const std::vector<std::string> outputs(proto.output().begin(), proto.output().end());
    Node* node =
        graph_.add_node(proto.op_type(), std::move(inputs), outputs, std::move(attributes));
    node->op = proto.op_type();
    node->domain = domain;
    node->name = proto.name();
    node->extras = take_extras(proto);
    for (Value* output : node->outputs()) {
      if (output) define(*output);
    }
  }

  /// An annotation is the only source of a custom operator's element type. Unlike a shape it
  /// cannot be stale, because runtimes refuse a model whose types disagree.
  void take_custom_type(const onnx::ValueInfoProto& annotation) {
    const auto found = values_.find(annotation.name());
    if (found == values_.end() || !annotation.type().has_tensor_type()) return;
    Value& value = *found->second;
    if (value.producer() && !value.producer()->domain.empty())
      value.dtype = static_cast<DType>(annotation.type().tensor_type().elem_type());
  }

  Graph& graph_;
  TensorTable& tensors_;
  int64_t ir_version_;
  const GraphImporter* outer_;
  int depth_;
  /// The keys point into the values' own names.
  std::unordered_map<std::string_view, Value*> values_;
};

}  // namespace

Model import_model(onnx::ModelProto& proto, TensorTable& tensors) {
  if (proto.functions_size() > 0) inline_functions(proto);

  Model model;
  model.ir_version = proto.ir_version();
  for (const auto& import : proto.opset_import()) {
    if (import.version() < 0 || import.version() > INT32_MAX)
      fail("it imports the impossible opset {}. Export the model again", import.version());
    model.scope().set_opset(is_standard_domain(import.domain()) ? "" : import.domain(),
                            import.version());
  }
  GraphImporter(model.graph(), tensors, proto.ir_version(), nullptr).import(*proto.mutable_graph());

  for (auto& function : *proto.mutable_functions()) {
    for (auto& node : *function.mutable_node()) {
      for (auto& attribute : *node.mutable_attribute()) tensors.embed(attribute);
    }
  }
  proto.clear_ir_version();
  proto.clear_opset_import();
  proto.clear_graph();
  model.extras = proto.SerializeAsString();
  return model;
}

}  // namespace onnx_opt
