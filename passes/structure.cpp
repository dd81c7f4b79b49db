#include "passes/structure.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

size_t mixed(size_t hash, size_t more) { return hash * 1000003 ^ more; }

/// Whether the nodes of `inner` can read the values of `outer`.
bool can_see(const Graph& inner, const Graph& outer) {
  const Graph* graph = &inner;
  while (graph != &outer && graph->owner()) graph = &graph->owner()->graph();
  return graph == &outer;
}

/// Weights that differ nearly always do so in their first bytes, so the rest is never paged in.
size_t sample_hash(const Tensor& tensor) {
  constexpr size_t kSampleBytes = 256;
  const auto sample = tensor.bytes().first(std::min(kSampleBytes, tensor.bytes().size()));
  size_t hash =
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(sample.data()), sample.size()});
  for (const int64_t dim : tensor.dims()) hash = mixed(hash, dim);
  tensor.release_pages();
  return hash;
}

bool same_content(const Tensor& a, const Tensor& b) {
  const bool same = a == b;
  a.release_pages();
  b.release_pages();
  return same;
}

std::vector<Value*> all_constants(const Graph& graph) {
  std::vector<Value*> constants = graph.constants();
  for (const Node* node : all_nodes(graph)) {
    for (const Graph* subgraph : node->subgraphs())
      std::ranges::copy(subgraph->constants(), std::back_inserter(constants));
  }
  return constants;
}

std::vector<Value*> canonical_inputs(const Node& node) {
  std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
  while (!inputs.empty() && !inputs.back()) inputs.pop_back();
  if (inputs.size() == 2 && has_trait(node, Trait::Commutes)) std::ranges::sort(inputs);
  return inputs;
}

/// Covers the kinds of attribute in which many readers of one value tend to differ.
size_t attribute_hash(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute.content)) return *number;
  if (const auto* number = std::get_if<float>(&attribute.content))
    return std::hash<float>{}(*number);
  const auto* list = std::get_if<Ints>(&attribute.content);
  return list ? std::accumulate(list->begin(), list->end(), size_t{0}, mixed) : 0;
}

size_t node_hash(const Node& node) {
  size_t hash = std::hash<std::string>{}(node.op);
  for (const Attribute& attribute : node.attributes) hash += attribute_hash(attribute);
  for (const Value* input : canonical_inputs(node))
    hash = mixed(hash, std::hash<const Value*>{}(input));
  return hash;
}

bool can_stand_in(const Node& earlier, const Node& later) {
  const auto is_present = [](const Value* value) { return value != nullptr; };
  return earlier.op == later.op && earlier.domain == later.domain && is_live(earlier) &&
         canonical_inputs(earlier) == canonical_inputs(later) &&
         std::ranges::is_permutation(earlier.attributes, later.attributes) &&
         std::ranges::equal(earlier.outputs(), later.outputs(), {}, is_present, is_present) &&
         can_see(later.graph(), earlier.graph());
}

/// Runtimes fuse a node with the QuantizeLinear and DequantizeLinear around it only if it has a
/// pair of its own. A quantization that finds its own scale belongs to no pair.
bool marks_a_quantized_reader(const Node& node) {
  return has_trait(node, Trait::Quantizes | Trait::Dequantizes) && node.inputs().size() > 1;
}

/// A subgraph must compute what it returns, so an Identity of an outer value has to stay.
bool is_needed_alias(const Node& identity) {
  const Value& source = *identity.input(0);
  return identity.output()->is_output() &&
         (source.is_input() || source.is_output() || &source.graph() != &identity.graph());
}

}  // namespace

Rule eliminate_identity() {
  const Pattern x = any();
  const auto rewrite = [=](const Match& m, Patch& patch) {
    if (is_needed_alias(m.root()))
      return decline("names-an-output", "'{}' needs a node", m.root().output()->name);
    return patch.replace(m.root().output(), m[x]);
  };
  return {"eliminate-identity",
          "Removes Identity, aliases of weights included, unless an output needs it",
          op("Identity", {x}), rewrite, kExact};
}

void remove_dead_code(Rewriter& rewriter, const RewriteName& name) {
  const std::vector<Node*> nodes = all_nodes(rewriter.model().graph());
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (is_live(**node)) rewriter.remove_if_dead(name, **node);
  }
}

void share_constants(Rewriter& rewriter, const RewriteName& name) {
  std::unordered_map<size_t, std::vector<const Value*>> seen;
  for (const Value* value : all_constants(rewriter.model().graph())) {
    if (value->uses().empty() || value->is_output()) continue;
    std::vector<const Value*>& alike = seen[sample_hash(value->constant)];
    const auto twin = std::ranges::find_if(alike, [&](const Value* earlier) {
      return can_see(value->graph(), earlier->graph()) &&
             same_content(earlier->constant, value->constant);
    });
    if (twin == alike.end()) {
      alike.push_back(value);
      continue;
    }
    rewriter.attempt(name, *value->uses().front().node,
                     [&](Patch& patch) { return patch.replace(value, *twin); });
  }
}

void share_subexpressions(Rewriter& rewriter, const RewriteName& name) {
  std::unordered_map<size_t, std::vector<const Node*>> seen;
  for (const Node* node : all_nodes(rewriter.model().graph())) {
    if (!is_live(*node) || node->is("Identity") || marks_a_quantized_reader(*node)) continue;
    // Subgraphs are not compared, so a node that has any equals no other.
    if (!node->subgraphs().empty() || !is_deterministic(*node)) continue;
    std::vector<const Node*>& alike = seen[node_hash(*node)];
    const auto twin = std::ranges::find_if(
        alike, [&](const Node* earlier) { return can_stand_in(*earlier, *node); });
    if (twin == alike.end()) {
      alike.push_back(node);
      continue;
    }
    rewriter.attempt(name, *node, [&](Patch& patch) { return patch.replace(*node, **twin); });
  }
}

}  // namespace onnx_opt
