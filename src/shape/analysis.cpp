#include "shape/analysis.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "shape/scope.hpp"

namespace onnx_opt {
namespace {

/// The sizes of the input axes, by their name and their youngest symbol.
using NamedSizes = std::map<std::pair<std::string, int64_t>, std::set<Dim>>;
constexpr int64_t kNoSymbol = -1;

NamedSizes named_input_sizes(const Graph& graph) {
  NamedSizes sizes;
  for (const Port& port : graph.inputs()) {
    if (!port.axes || port.value->rank() != std::ssize(*port.axes)) continue;
    for (size_t axis = 0; axis < port.axes->size(); ++axis) {
      const Dim& size = port.value->dim(axis);
      const std::vector<AtomPtr> symbols = symbols_of(size);
      const int64_t youngest = symbols.empty() ? kNoSymbol : symbols.back()->number;
      sizes[{(*port.axes)[axis].name, youngest}].insert(size);
    }
  }
  return sizes;
}

/// Whether `size` is plainly not what the inputs call `name`, as 2*n and n+1 are not n. Where that
/// is open, the user may know more than the graph shows.
bool is_misleading(const std::string& name, const Dim& size, const NamedSizes& input_sizes) {
  Dims related;
  const auto add_related = [&](int64_t symbol) {
    const auto found = input_sizes.find({name, symbol});
    if (found != input_sizes.end()) std::ranges::copy(found->second, std::back_inserter(related));
  };
  add_related(kNoSymbol);
  for (const AtomPtr& symbol : symbols_of(size)) add_related(symbol->number);
  return std::ranges::count(related, size) == 0 &&
         std::ranges::any_of(related, [&](const Dim& named) {
           return (size - named).is_constant() || exact_div(size, named);
         });
}

void describe_port(Port& port, const NamedSizes& input_sizes) {
  const Value& value = *port.value;
  if (!value.shape || value.dtype == DType::Undefined) return;
  std::vector<DeclaredAxis> axes = port.axes.value_or(std::vector<DeclaredAxis>());
  if (axes.size() != value.shape->size()) axes.assign(value.shape->size(), {});
  for (size_t index = 0; index < axes.size(); ++index) {
    const Dim& size = value.dim(index);
    DeclaredAxis& axis = axes[index];
    if (size.is_constant()) {
      axis = {.size = size.constant()};
    } else if (!is_axis_name(axis.name) || is_misleading(axis.name, size, input_sizes)) {
      axis = {.name = size.to_string()};
    }
  }
  port.axes = std::move(axes);
}

}  // namespace

struct ShapeAnalysis::State {
  explicit State(Model& analysed) : model(analysed), symbols(analysed.graph()) {}

  /// Those around `graph`, outermost first, and its own; as far as they exist.
  std::vector<ShapeScope*> scopes_of(const Graph& graph) {
    if (!graph.owner()) return {};
    std::vector<ShapeScope*> scopes = scopes_of(graph.owner()->graph());
    ShapeScope* own = (scopes.empty() ? main : *scopes.back()).find(graph);
    if (own) scopes.push_back(own);
    return scopes;
  }

  Model& model;
  SymbolTable symbols;
  ShapeScope main{symbols, nullptr};
  ShapeScope* current = &main;
};

ShapeAnalysis::ShapeAnalysis(Model& model) : state_(std::make_unique<State>(model)) {}

ShapeAnalysis::~ShapeAnalysis() = default;

ShapeAnalysis::Inside::Inside(ShapeAnalysis& analysis, const Graph& graph)
    : analysis_(analysis), entered_(analysis.state_->scopes_of(graph)) {
  for (ShapeScope* scope : entered_) (analysis_.state_->current = scope)->enter();
}

ShapeAnalysis::Inside::~Inside() {
  for (ShapeScope* scope : std::views::reverse(entered_)) scope->leave();
  analysis_.state_->current = &analysis_.state_->main;
}

void ShapeAnalysis::run() { state_->main.infer_main(state_->model.graph()); }

bool ShapeAnalysis::infer(Node& node) { return infer_node(node, *state_->current, Learning::None); }

std::optional<ShapeFault> ShapeAnalysis::fault() const { return state_->main.fault(); }

std::vector<std::string> ShapeAnalysis::assumptions() const {
  std::vector<std::string> sentences;
  state_->main.list_assumptions(sentences);
  return sentences;
}

bool ShapeAnalysis::equal_only_by_name(const Dim& size) const {
  return state_->current->facts().equal_only_by_name(size);
}

std::vector<SizeConstraint> ShapeAnalysis::constraints() const {
  return state_->main.facts().constraints();
}

std::vector<SizeConstraint> ShapeAnalysis::constraints(const Graph& subgraph) const {
  const std::vector<ShapeScope*> scopes = state_->scopes_of(subgraph);
  return scopes.empty() ? std::vector<SizeConstraint>() : scopes.back()->facts().constraints();
}

void describe_outputs(Model& model) {
  const NamedSizes input_sizes = named_input_sizes(model.graph());
  for (Port& port : model.graph().outputs()) describe_port(port, input_sizes);
}

}  // namespace onnx_opt
