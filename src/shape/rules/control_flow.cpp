// If, Loop and Scan. A subgraph may not run, so what it proves holds only inside it, and its own
// symbols change from one iteration to the next, so none of them leaves it.

#include <algorithm>

#include "base/error.hpp"
#include "shape/scope.hpp"

namespace onnx_opt {
namespace {

/// Each level of nesting multiplies the passes over a body, so deeper loops carry no shapes.
constexpr int kMaxIteratedDepth = 5;

Graph& subgraph(const Inference& in, std::string_view attribute) {
  Graph* graph = in.node().graph_attr(attribute);
  if (!graph) fail("'{}' has no {}", in.node().label(), attribute);
  return *graph;
}

void infer_body(const Inference& in, const Graph& body) {
  in.scope().infer_subgraph(body, in.learning());
}

/// Last of all: a loop's results must hold even if its body never runs.
void refine_body(const Inference& in, const Graph& body) {
  if (in.learning() == Learning::Facts || in.scope().find(body)) infer_body(in, body);
}

/// Whether `size`, as it is known outside `branch`, comes to `inside` there.
bool holds_in(const Inference& in, const Graph& branch, const Dim& size, const Dim& inside) {
  ShapeScope* scope = in.scope().find(branch);
  return size == inside ||
         (scope && scope->facts().resolve(size) == scope->facts().resolve(inside));
}

const Port& port_at(std::span<const Port> ports, size_t index) {
  if (index >= ports.size()) fail("a subgraph has too few inputs or outputs");
  return ports[index];
}

DType type_of(const Port& port) {
  return port.value->dtype != DType::Undefined ? port.value->dtype : port.dtype;
}

/// Gives result `output` its own symbols for the sizes that mean nothing outside `graph`.
void hide_local_sizes(Inference& in, size_t output, const Graph& graph) {
  Inferred& result = in.out(output);
  const auto is_local = [&](const Dim& dim) {
    return in.facts().symbols().is_local_to(dim, graph);
  };
  if (result.elements && std::ranges::any_of(*result.elements, is_local)) result.elements.reset();
  for (size_t axis = 0; result.shape && axis < result.shape->size(); ++axis) {
    if (is_local((*result.shape)[axis])) (*result.shape)[axis] = in.unknown(axis, output);
  }
}

void if_else(Inference& in) {
  const Graph* first = &subgraph(in, "then_branch");
  const Graph* second = &subgraph(in, "else_branch");
  infer_body(in, *first);
  infer_body(in, *second);
  if (in.scalar(0) == 1) second = first;
  if (in.scalar(0) == 0) first = second;
  for (size_t index = 0; index < in.node().outputs().size(); ++index) {
    const Value& a = *port_at(first->outputs(), index).value;
    const Value& b = *port_at(second->outputs(), index).value;
    Inferred& result = in.out(index) = {type_of(first->outputs()[index])};
    if (!a.shape || a.rank() != b.rank()) continue;
    Dims& shape = result.shape.emplace();
    for (int64_t axis = 0; axis < a.rank(); ++axis) {
      if (holds_in(in, *second, a.dim(axis), b.dim(axis))) {
        shape.push_back(a.dim(axis));
      } else {
        const bool is_second = holds_in(in, *first, b.dim(axis), a.dim(axis));
        shape.push_back(is_second ? b.dim(axis) : in.unknown(axis, index));
      }
    }
    if (a.elements == b.elements) result.elements = a.elements;
    hide_local_sizes(in, index, *first);
  }
}

/// Makes `state` describe `next` as well, and says whether that changed it.
bool widen(Value& state, const Value& next, SymbolTable& symbols) {
  if (!state.shape) return false;
  if (state.rank() != next.rank()) {
    state.shape.reset();
    return true;
  }
  bool changed = false;
  for (int64_t axis = 0; axis < state.rank(); ++axis) {
    if (state.dim(axis) == next.dim(axis)) continue;
    const Dim varying = symbols.axis(state, axis);
    changed |= state.dim(axis) != varying;
    (*state.shape)[axis] = varying;
  }
  return changed;
}

/// Where the loop-carried values are in each list.
struct Carried {
  size_t count = 0;
  size_t node_input = 0;
  size_t body_input = 0;
  size_t body_output = 0;
};

void set_input(const Port& port, DType type, std::optional<Dims> shape) {
  port.value->dtype = port.dtype != DType::Undefined ? port.dtype : type;
  port.value->shape = std::move(shape);
}

/// Starts from the initial shapes and gives up each size that an iteration changes.
void infer_iterations(Inference& in, const Graph& body, const Carried& carried) {
  const auto state = [&](size_t index) -> const Port& {
    return port_at(body.inputs(), carried.body_input + index);
  };
  for (size_t index = 0; index < carried.count; ++index) {
    const size_t initial = carried.node_input + index;
    const bool has_shape = in.has_shape(initial) && nesting_depth(body) <= kMaxIteratedDepth;
    set_input(state(index), in.dtype(initial),
              has_shape ? std::optional(in.shape(initial)) : std::nullopt);
  }
  for (bool changed = true; changed;) {
    // Nothing is learned from shapes that may hold for the first iteration alone.
    infer_graph(body, in.scope(), std::min(in.learning(), Learning::Assumptions));
    changed = false;
    for (size_t index = 0; index < carried.count; ++index) {
      const Value& next = *port_at(body.outputs(), carried.body_output + index).value;
      changed |= widen(*state(index).value, next, in.facts().symbols());
    }
  }
  for (size_t index = 0; index < carried.count; ++index) {
    in.out(index) = {state(index).value->dtype, state(index).value->shape};
    hide_local_sizes(in, index, body);
  }
}

/// The iteration number is a scalar unless the body declares one axis.
std::optional<Dims> counter_shape(const Port& port) {
  if (!port.axes) return std::nullopt;
  return Dims(port.axes->size(), 1);
}

void loop(Inference& in) {
  const Graph& body = subgraph(in, "body");
  const Port& condition = port_at(body.inputs(), 1);
  set_input(body.inputs()[0], DType::Int64, counter_shape(body.inputs()[0]));
  set_input(condition, DType::Bool, std::nullopt);
  const size_t carried = body.inputs().size() - 2;
  infer_iterations(in, body,
                   {.count = carried, .node_input = 2, .body_input = 2, .body_output = 1});

  const auto trips = in.scalar(0);
  const bool starts = (!in.has_input(1) || in.scalar(1) == 1) &&
                      (!in.has_input(0) || (trips && provably_le(1, *trips)));
  for (size_t index = carried; index < in.node().outputs().size(); ++index) {
    const Port& port = port_at(body.outputs(), index + 1);
    in.out(index) = {type_of(port)};
    // After no iteration at all, a runtime has only the declared shape to go by.
    if (!port.value->shape || (!starts && !port.axes)) continue;
    Dims& shape = in.out(index).shape.emplace(Dims{in.unknown(0, index)});
    for (const Dim& size : *port.value->shape) {
      const size_t axis = shape.size() - 1;
      const bool is_declared = port.axes && axis < port.axes->size() && size.is_constant() &&
                               (*port.axes)[axis].size == size.constant();
      shape.push_back(starts || is_declared ? size : in.unknown(axis + 1, index));
    }
    hide_local_sizes(in, index, body);
  }
  refine_body(in, body);
}

/// For subgraphs whose inputs have no known shape: Scan before opset 9, and SequenceMap.
void opaque_body(Inference& in) { infer_body(in, subgraph(in, "body")); }

int64_t scan_axis(const Node& node, std::string_view attribute, size_t index, int64_t rank) {
  const Ints axes = node.ints_attr(attribute);
  return axis_in(axes.empty() ? 0 : axes.at(index), rank);
}

void scan(Inference& in) {
  const Node& node = in.node();
  const int64_t states = std::ssize(node.inputs()) - node.int_attr("num_scan_inputs", 0);
  if (node.opset() < 9 || states < 0) return opaque_body(in);
  const Graph& body = subgraph(in, "body");
  std::optional<Dim> steps;
  for (size_t index = states; index < node.inputs().size(); ++index) {
    std::optional<Dims> shape;
    if (in.has_shape(index)) {
      shape = in.shape(index);
      const int64_t axis = scan_axis(node, "scan_input_axes", index - states, in.rank(index));
      steps = in.equal(steps.value_or(in.dim(index, axis)), in.dim(index, axis));
      shape->erase(shape->begin() + axis);
    }
    set_input(port_at(body.inputs(), index), in.dtype(index), std::move(shape));
  }
  infer_iterations(in, body, {.count = static_cast<size_t>(states)});
  for (size_t index = states; index < node.outputs().size(); ++index) {
    const Port& port = port_at(body.outputs(), index);
    Inferred& result = in.out(index) = {type_of(port), port.value->shape};
    if (!result.shape) continue;
    const int64_t axis =
        scan_axis(node, "scan_output_axes", index - states, port.value->rank() + 1);
    result.shape->insert(result.shape->begin() + axis, steps ? *steps : in.unknown(axis, index));
    hide_local_sizes(in, index, body);
  }
  refine_body(in, body);
}

void unknown_types(Inference& in) {
  for (size_t index = 0; index < in.node().outputs().size(); ++index) in.out(index) = {};
}

constexpr ShapeRule kRules[] = {
    {"If", if_else, 0, unknown_types},
    {"Loop", loop, 0, unknown_types},
    {"Scan", scan, 0, unknown_types},
    {"SequenceMap", opaque_body, 0, unknown_types},
};

}  // namespace

std::span<const ShapeRule> control_flow_shape_rules() { return kRules; }

}  // namespace onnx_opt
