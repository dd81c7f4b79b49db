#include "profile/arithmetic.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "feeds/feed_generator.hpp"
#include "feeds/plans.hpp"
#include "ir/dim_terms.hpp"
#include "ops/multiply_adds.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

std::optional<double> count_in(const Graph& graph);

std::optional<int64_t> known_number(const Value* value) {
  if (value && value->constant.size() == 1) return value->constant.int_at(0);
  if (!value || !value->elements || value->elements->size() != 1) return std::nullopt;
  return value->elements->front().constant();
}

std::optional<double> count_in_branches(const Node& node) {
  const Graph& then_branch = *node.graph_attr("then_branch");
  const Graph& else_branch = *node.graph_attr("else_branch");
  if (const auto taken = known_number(node.input(0)))
    return count_in(*taken != 0 ? then_branch : else_branch);
  // The sizes suit one branch, and the other may make no sense of them.
  return std::max(count_in(then_branch), count_in(else_branch));
}

std::optional<double> count_in(const Node& node) {
  if (!has_trait(node, Trait::ControlFlow)) return ops::multiply_adds(node);
  if (node.is("If")) return count_in_branches(node);
  const std::optional<double> trip = count_in(*node.graph_attr("body"));
  if (!trip || *trip == 0) return trip;
  const bool may_stop_early = node.input(1) && known_number(node.input(1)) != 1;
  const auto trips =
      node.is("Loop") && !may_stop_early ? known_number(node.input(0)) : std::nullopt;
  // Exporters write a while loop as one with the largest count.
  if (!trips || *trips >= INT32_MAX) return std::nullopt;
  return *trip * static_cast<double>(*trips);
}

std::optional<double> count_in(const Graph& graph) {
  double total = 0;
  for (const Node* node : graph.nodes()) {
    const std::optional<double> count = count_in(*node);
    if (!count) return std::nullopt;
    total += *count;
  }
  return total;
}

/// Tensors with dims and no content, one for each input.
NamedTensors everyday_shapes(const Model& model) {
  const FeedGenerator generator(model, {}, /*assumed_rank=*/2);
  const Binding binding = generator.solver().solve(kTypicalPlan.sizes, {});
  NamedTensors shapes;
  for (const Port& input : generator.model().graph().inputs())
    shapes.push_back(
        {input.name, Tensor(input.dtype, generator.dims_of(input, binding), nullptr, nullptr)});
  return shapes;
}

/// Gives each NonZero its longest result, as a mask without padding does.
void assume_no_zeros(Model& model) {
  std::map<const Atom*, Dim> counts;
  const auto count_of = [&](const AtomPtr& atom) {
    const auto found = counts.find(atom.get());
    return found == counts.end() ? std::nullopt : std::optional(found->second);
  };
  // These keep the keys alive.
  Dims symbols;
  for (const Node* node : all_nodes(model.graph())) {
    if (node->is("NonZero") && node->input(0)->shape && node->output()->rank() == 2)
      counts[as_atom(symbols.emplace_back(node->output()->dim(1)))] =
          product(*node->input(0)->shape);
    for (Value* result : node->outputs()) {
      if (counts.empty() || !result || !result->shape) continue;
      for (Dim& size : *result->shape) size = substitute(size, count_of);
    }
  }
}

std::optional<double> count_at(const Model& model, const NamedTensors& shapes) {
  Model fixed = model.clone();
  for (size_t index = 0; index < shapes.size(); ++index) {
    Port& input = fixed.graph().inputs()[index];
    if (!input.axes || input.default_value) continue;
    input.axes->clear();
    for (const int64_t size : shapes[index].tensor.dims()) input.axes->push_back({size, ""});
  }
  ShapeAnalysis analysis(fixed);
  analysis.run();
  if (analysis.fault()) return std::nullopt;
  assume_no_zeros(fixed);
  return count_in(fixed.graph());
}

bool multiplies(const Model& model) {
  return std::ranges::any_of(all_nodes(model.graph()),
                             [](const Node* node) { return ops::multiply_adds(*node) != 0; });
}

}  // namespace

std::optional<Arithmetic> count_arithmetic(std::span<const Model* const> models) try {
  if (!multiplies(*models.front())) return std::nullopt;
  const NamedTensors shapes = everyday_shapes(*models.front());
  Arithmetic arithmetic{.sizes = sizes_text(*models.front(), shapes)};
  for (const Model* model : models) {
    const std::optional<double> count = count_at(*model, shapes);
    if (!count) return std::nullopt;
    arithmetic.multiply_adds.push_back(*count);
  }
  return arithmetic;
} catch (const Error&) {
  // A model that makes no sense at these sizes is still described and optimized.
  return std::nullopt;
}

}  // namespace onnx_opt
