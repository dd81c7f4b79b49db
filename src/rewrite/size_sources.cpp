#include "rewrite/size_sources.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.hpp"
#include "shape/analysis.hpp"
#include "shape/symbols.hpp"

namespace onnx_opt {
namespace {

// Every search is bounded, which keeps the cost of all rewrites linear in the graph.
constexpr size_t kMaxAncestors = 192;
constexpr size_t kMaxNeighbours = 64;

bool reads_only_sizes(const Use& use) { return has_trait(*use.node, Trait::ReadsShape); }

bool is_projection(const Node& node) {
  const bool has_weights = node.input(1) && node.input(1)->rank() == 2;
  return node.is("Conv") || (has_trait(node, Trait::PlainProduct) && has_weights);
}

void add_readers(const Value& value, std::vector<const Node*>& nodes) {
  for (const Use& use : value.uses().first(std::min(value.uses().size(), kMaxNeighbours))) {
    if (!reads_only_sizes(use)) nodes.push_back(use.node);
  }
}

void add_producer(const Value& value, std::vector<const Node*>& nodes) {
  if (value.producer() && !value.elements) nodes.push_back(value.producer());
}

/// Whether a Softmax, or a product of two activations, comes before the next projection.
bool leads_to_attention(const Value& value, bool downstream) {
  const auto add_neighbours = downstream ? add_readers : add_producer;
  std::vector<const Node*> nodes;
  add_neighbours(value, nodes);
  for (size_t next = 0; next < std::min(nodes.size(), kMaxNeighbours); ++next) {
    const Node& node = *nodes[next];
    if (is_projection(node)) continue;
    if (node.is("Softmax|Einsum") || has_trait(node, Trait::PlainProduct)) return true;
    for (const Value* neighbour : downstream ? node.outputs() : node.inputs()) {
      if (neighbour && nodes.size() < kMaxNeighbours) add_neighbours(*neighbour, nodes);
    }
  }
  return false;
}

std::pair<int, int64_t> running_order(const Value* value) {
  return {nesting_depth(value->graph()), value->producer() ? value->producer()->order() : -1};
}

std::optional<SizeSources::Axes> find_in(const Value* tensor, std::span<const Dim> sizes,
                                         bool whole) {
  if (whole && tensor->shape->size() != sizes.size()) return std::nullopt;
  const auto found = std::ranges::search(*tensor->shape, sizes);
  if (found.empty()) return std::nullopt;
  const int64_t begin = found.begin() - tensor->shape->begin();
  return SizeSources::Axes{tensor, begin, begin + std::ssize(sizes)};
}

}  // namespace

SizeSources::SizeSources(const Node& root, const ShapeAnalysis& shapes)
    : root_(root), shapes_(shapes) {
  const Graph* graph = &root.graph();
  while (graph->owner()) graph = &graph->owner()->graph();
  for (const Port& port : graph->inputs()) {
    if (port.value->shape) inputs_.push_back(port.value);
  }
}

// A mask that is declared [batch, 1, seq, seq] but only broadcast may be fed with a 1 in place of a
// `seq`. So such a size is read from the first input that has it once, as the tokens do.
const Value* SizeSources::authority_on(const Dim& size) const {
  if (size.is_constant() || !shapes_.equal_only_by_name(size)) return nullptr;
  const auto first = std::ranges::find_if(
      inputs_, [&](const Value* input) { return std::ranges::count(*input->shape, size) == 1; });
  return first == inputs_.end() ? nullptr : *first;
}

std::optional<SizeSources::Axes> SizeSources::find(std::span<const Dim> sizes, Reach reach,
                                                   bool whole) {
  for (const Dim& size : sizes) {
    const Value* authority = authority_on(size);
    if (!authority) continue;
    const auto agrees = [&](const Dim& other) {
      return authority_on(other) == nullptr || authority_on(other) == authority;
    };
    return std::ranges::all_of(sizes, agrees) ? find_in(authority, sizes, whole) : std::nullopt;
  }
  for (const Value* input : inputs_) {
    if (auto axes = find_in(input, sizes, whole)) return axes;
  }
  if (reach == Reach::Inputs) return std::nullopt;
  std::optional<Axes> first;
  for (const Value* ancestor : ancestors()) {
    const auto axes = find_in(ancestor, sizes, whole);
    if (axes && is_harmless(*ancestor)) return axes;
    if (!first) first = axes;
  }
  return reach == Reach::Any ? first : std::nullopt;
}

bool SizeSources::is_harmless(const Value& tensor) {
  if (tensor.is_input()) return true;
  const auto [entry, is_new] = harmless_.emplace(&tensor, false);
  if (!is_new) return entry->second;
  // A tensor with a single reader may be fused with it, and one with none would be dead.
  const bool is_shared = tensor.uses().size() + tensor.is_output() >= 2;
  const bool is_needed =
      tensor.is_output() || !std::ranges::all_of(tensor.uses(), reads_only_sizes);
  return entry->second = is_shared && is_needed && !leads_to_attention(tensor, true) &&
                         !leads_to_attention(tensor, false);
}

const std::vector<const Value*>& SizeSources::ancestors() {
  if (ancestors_) return *ancestors_;
  std::vector<const Value*>& found = ancestors_.emplace();
  std::unordered_set<const Value*> seen;
  const auto add_inputs = [&](const Node& node) {
    for (const Value* input : node.inputs()) {
      if (found.size() == kMaxAncestors) return;
      if (input && !input->constant && seen.insert(input).second) found.push_back(input);
    }
  };
  add_inputs(root_);
  for (size_t next = 0; next < found.size(); ++next) {
    if (const Node* producer = found[next]->producer()) add_inputs(*producer);
  }
  std::erase_if(found, [](const Value* value) { return !value->shape || value->elements; });
  std::ranges::stable_sort(found, {}, running_order);
  return found;
}

}  // namespace onnx_opt
