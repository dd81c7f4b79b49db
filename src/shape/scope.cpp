#include "shape/scope.hpp"

#include <utility>
#include <variant>

namespace onnx_opt {
namespace {

/// Real models need fewer than half as many. Stopping early only leaves less proved.
constexpr int kMaxLearningPasses = 16;
/// Each level of nesting multiplies the passes, so deeper graphs know only what those around do.
constexpr int kMaxLearningDepth = 3;

/// Unlike its address, this is never taken over by a later graph.
std::shared_ptr<Graph> handle_of(const Graph& subgraph) {
  for (const Attribute& attribute : subgraph.owner()->attributes) {
    const auto* held = std::get_if<std::shared_ptr<Graph>>(&attribute.content);
    if (held && held->get() == &subgraph) return *held;
  }
  return nullptr;
}

void resolve_sizes(Value& value, const SizeFacts& facts) {
  for (std::optional<Dims>* dims : {&value.shape, &value.elements}) {
    if (!*dims) continue;
    for (Dim& dim : **dims) dim = facts.resolve(dim);
  }
}

void describe_main_input(const Port& port, SymbolTable& symbols) {
  if (!port.axes || port.dtype == DType::Undefined) return;
  Dims& shape = port.value->shape.emplace();
  for (const DeclaredAxis& axis : *port.axes) {
    const auto size = fixed_size(axis);
    shape.push_back(size ? *size : symbols.axis(*port.value, shape.size()));
  }
}

}  // namespace

ShapeScope* ShapeScope::find(const Graph& subgraph) {
  const auto found = inner_.find(handle_of(subgraph));
  return found == inner_.end() ? nullptr : found->second.get();
}

void ShapeScope::infer_main(const Graph& graph) {
  forget_values();
  fault_.reset();
  for (const Port& port : graph.inputs()) describe_main_input(port, facts_.symbols());
  infer_passes(graph, Learning::Facts);
}

void ShapeScope::infer_subgraph(const Graph& subgraph, Learning learning) {
  if (learning == Learning::Facts && nesting_depth(subgraph) > kMaxLearningDepth)
    learning = Learning::Assumptions;
  ShapeScope* inner = find(subgraph);
  if (!inner && learning == Learning::Facts) {
    auto made = std::make_unique<ShapeScope>(facts_.symbols(), &facts_);
    inner = inner_in_order_.emplace_back(made.get());
    inner_.emplace(handle_of(subgraph), std::move(made));
  }
  inner ? inner->infer_inside(subgraph, learning) : infer_graph(subgraph, *this, learning);
}

void ShapeScope::infer_inside(const Graph& graph, Learning learning) {
  outer_values_.clear();
  for (Value* value : graph.owner()->captures()) {
    if (!value->constant) outer_values_.push_back({value, value->shape, value->elements});
  }
  // The scopes around may have learned more since the last time.
  facts_.reopen();
  infer_passes(graph, learning);
  leave();
  std::erase_if(outer_values_, [](const Description& inside) {
    return inside.shape == inside.value->shape && inside.elements == inside.value->elements;
  });
}

void ShapeScope::infer_passes(const Graph& graph, Learning learning) {
  for (int pass = 0; pass < kMaxLearningPasses && learning == Learning::Facts; ++pass) {
    facts_.begin_pass();
    describe_sources(graph);
    infer_graph(graph, *this, learning);
    if (!facts_.end_pass()) return;
  }
  describe_sources(graph);
  infer_graph(graph, *this, Learning::None);
}

void ShapeScope::describe_sources(const Graph& graph) {
  for (const Port& port : graph.inputs()) resolve_sizes(*port.value, facts_);
  for (const Description& outside : outer_values_) resolve_sizes(*outside.value, facts_);
}

void ShapeScope::exchange_descriptions() {
  facts_.exchange_bounds();
  for (Description& other : outer_values_) {
    std::swap(other.shape, other.value->shape);
    std::swap(other.elements, other.value->elements);
  }
}

// Values may have been freed since the last run.
void ShapeScope::forget_values() {
  outer_values_.clear();
  for (ShapeScope* inner : inner_in_order_) inner->forget_values();
}

void ShapeScope::note_fault(const Node& node, std::string reason) {
  if (!fault_ && !facts_.rests_on_assumptions()) fault_ = {&node, std::move(reason)};
}

void ShapeScope::list_assumptions(std::vector<std::string>& sentences) const {
  facts_.list_assumptions(sentences);
  for (const ShapeScope* inner : inner_in_order_) inner->list_assumptions(sentences);
}

}  // namespace onnx_opt
