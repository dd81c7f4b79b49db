#include "shape/analysis.hpp"

#include <algorithm>
#include <map>

#include "shape/facts.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// Real models need fewer than half as many. Stopping early only leaves less proved.
constexpr int kMaxLearningPasses = 16;

void describe_inputs(const Graph& graph, SizeFacts& facts) {
  for (const Port& port : graph.inputs()) {
    if (!port.axes || port.dtype == DType::Undefined) continue;
    Dims shape;
    for (const DeclaredAxis& axis : *port.axes) {
      const auto size = fixed_size(axis);
      shape.push_back(size ? *size
                           : facts.resolve(facts.symbols().axis(*port.value, shape.size())));
    }
    port.value->shape = std::move(shape);
  }
}

/// The sizes of the input axes that bear each name.
using NamedSizes = std::map<std::string, Dims>;

NamedSizes named_input_sizes(const Graph& graph) {
  NamedSizes sizes;
  for (const Port& port : graph.inputs()) {
    if (!port.axes || port.value->rank() != std::ssize(*port.axes)) continue;
    for (size_t axis = 0; axis < port.axes->size(); ++axis) {
      sizes[(*port.axes)[axis].name].push_back(port.value->dim(axis));
    }
  }
  return sizes;
}

/// Whether `size` is plainly not what the inputs call `name`, as 2*n and n+1 are not n. Where that
/// is open, the user may know more than the graph shows.
bool is_misleading(const std::string& name, const Dim& size, const NamedSizes& input_sizes) {
  const auto found = input_sizes.find(name);
  if (found == input_sizes.end() || std::ranges::count(found->second, size) > 0) return false;
  return std::ranges::any_of(found->second, [&](const Dim& named) {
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
  explicit State(Model& analysed) : model(analysed), facts(analysed.graph()) {}

  void pass(Learning learning) {
    describe_inputs(model.graph(), facts);
    infer_graph(model.graph(), facts, learning);
  }

  Model& model;
  SizeFacts facts;
};

ShapeAnalysis::ShapeAnalysis(Model& model) : state_(std::make_unique<State>(model)) {}

ShapeAnalysis::~ShapeAnalysis() = default;

void ShapeAnalysis::run() {
  for (int pass = 0; pass < kMaxLearningPasses; ++pass) {
    state_->facts.begin_pass();
    state_->pass(Learning::Facts);
    if (!state_->facts.end_pass()) return;
  }
  state_->pass(Learning::None);
}

bool ShapeAnalysis::infer(Node& node) { return infer_node(node, state_->facts, Learning::None); }

void ShapeAnalysis::assume_positive(const Dim& size, const std::string& reason) {
  state_->facts.assume_positive(size, reason);
}

std::vector<std::string> ShapeAnalysis::assumptions() const { return state_->facts.assumptions(); }

bool ShapeAnalysis::equal_only_by_name(const Dim& size) const {
  return state_->facts.equal_only_by_name(size);
}

std::vector<SizeConstraint> ShapeAnalysis::constraints() const {
  return state_->facts.constraints();
}

void describe_outputs(Model& model) {
  const NamedSizes input_sizes = named_input_sizes(model.graph());
  for (Port& port : model.graph().outputs()) describe_port(port, input_sizes);
}

}  // namespace onnx_opt
