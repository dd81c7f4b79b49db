#include "ir/model.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/cloner.hpp"

namespace onnx_opt {

struct Scope::Names {
  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, size_t> last_suffix;
};

Scope::Scope() : names_(std::make_unique<Names>()) {}

Scope::~Scope() = default;

int64_t Scope::opset(std::string_view domain) const {
  const auto found = std::ranges::find(opsets, domain, &OpsetImport::domain);
  return found == opsets.end() ? 0 : found->version;
}

void Scope::set_opset(std::string_view domain, int64_t version) {
  const auto found = std::ranges::find(opsets, domain, &OpsetImport::domain);
  if (found == opsets.end()) {
    opsets.push_back({std::string(domain), version});
  } else {
    found->version = version;
  }
}

void Scope::reserve_name(const std::string& name) { names_->taken.insert(name); }

std::string Scope::fresh_name(const std::string& stem) {
  std::string name = stem;
  while (!names_->taken.insert(name).second)
    name = stem + "_" + std::to_string(++names_->last_suffix[stem]);
  return name;
}

Model::Model() : scope_(std::make_unique<Scope>()), graph_(std::make_unique<Graph>(*scope_)) {}

Model Model::clone() const {
  Model copy;
  copy.ir_version = ir_version;
  copy.extras = extras;
  copy.scope().opsets = scope_->opsets;
  Cloner().copy_graph(*graph_, copy.graph());
  return copy;
}

namespace {

class NameSettler {
 public:
  explicit NameSettler(Scope& scope) : scope_(scope) {}

  /// Outer graphs choose first, so the main graph's ports always keep their names.
  void settle(Graph& graph) {
    for (Port& port : graph.inputs()) port.name = claim(*port.value, port.name);
    for (size_t index = 0; index < graph.outputs().size(); ++index) settle_output(graph, index);
    for (Value* constant : graph.constants()) claim(*constant, constant->name);
    const std::vector<Node*> nodes = graph.nodes();
    std::unordered_set<std::string_view> node_names;
    for (Node* node : nodes) {
      for (Value* output : node->outputs()) {
        if (output) claim(*output, output->name);
      }
      // ONNX Runtime refuses a graph in which two nodes share a name.
      if (!node_names.insert(node->name).second) node->name.clear();
    }
    for (const Node* node : nodes) {
      for (Graph* subgraph : node->subgraphs()) settle(*subgraph);
    }
  }

 private:
  const std::string& claim(Value& value, const std::string& wanted) {
    if (!settled_.insert(&value).second) return value.name;
    const bool available = !wanted.empty() && !owners_.contains(wanted);
    value.name = available ? wanted : scope_.fresh_name(wanted.empty() ? "value" : wanted);
    owners_.emplace(value.name, &value);
    return value.name;
  }

  void settle_output(Graph& graph, size_t index) {
    Port& port = graph.outputs()[index];
    const bool is_main = graph.owner() == nullptr;
    // The main graph may list an input among its outputs, or list one output twice.
    if (const auto owner = owners_.find(port.name); is_main && owner != owners_.end()) {
      graph.set_output(index, owner->second);
      return;
    }
    if (settled_.contains(port.value)) {
      const Node* alias = graph.add_node("Identity", {port.value}, {&port.name, 1});
      alias->output()->dtype = port.value->dtype;
      alias->output()->shape = port.value->shape;
      graph.set_output(index, alias->output());
    }
    port.name = claim(*port.value, port.name);
  }

  Scope& scope_;
  std::unordered_set<const Value*> settled_;
  std::unordered_map<std::string, Value*> owners_;
};

}  // namespace

void settle_names(Model& model) { NameSettler(model.scope()).settle(model.graph()); }

std::vector<std::pair<std::string, int64_t>> count_operators(const Model& model) {
  std::map<std::string, int64_t> counts;
  for (const Node* node : all_nodes(model.graph())) ++counts[node->full_op()];
  return {counts.begin(), counts.end()};
}

}  // namespace onnx_opt
