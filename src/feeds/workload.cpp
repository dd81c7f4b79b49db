#include "feeds/workload.hpp"

#include <algorithm>
#include <map>

#include "ir/dim_terms.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

using SizeOf = std::function<std::optional<int64_t>(const Dim&)>;

constexpr int64_t kUnknownSize = 8;
constexpr double kUnknownElements = 1000;
/// This many multiplications inside a product take as long as moving one element.
constexpr double kProductsPerElement = 128;

double elements_of(const Value* value, const SizeOf& size_of) {
  if (!value) return 0;
  if (!value->shape) return kUnknownElements;
  double count = 1;
  for (const Dim& dim : *value->shape) {
    count *= static_cast<double>(std::max<int64_t>(size_of(dim).value_or(kUnknownSize), 0));
  }
  return count;
}

double weights_of(const Node& node) {
  double count = 0;
  for (const Value* input : node.inputs()) {
    if (input) count += static_cast<double>(input->constant.size());
  }
  return count;
}

/// Each element of a layer's result is a sum over its share of the weights.
double multiplications(const Node& node, const SizeOf& size_of) {
  const bool convolves = has_trait(node, Trait::Convolves);
  const Value* result = node.output();
  if (!(convolves || has_trait(node, Trait::Product)) || !result || result->rank() < 2) return 0;
  const int64_t channels = result->dim(convolves ? 1 : -1).constant().value_or(0);
  if (channels <= 0) return 0;
  return elements_of(result, size_of) * weights_of(node) / static_cast<double>(channels);
}

double work_of(const Graph& graph, const SizeOf& size_of) {
  double work = 0;
  for (const Node* node : graph.nodes()) {
    work += kWorkPerNode + multiplications(*node, size_of) / kProductsPerElement;
    if (!has_trait(*node, Trait::Gathers)) work += weights_of(*node);
    for (const Value* result : node->outputs()) work += elements_of(result, size_of);
    double inside = 0;
    for (const Graph* body : node->subgraphs()) inside = std::max(inside, work_of(*body, size_of));
    work += inside;
  }
  return work;
}

std::optional<int64_t> at_unknown_sizes(const Dim& dim) {
  const auto size = evaluate(dim, [](const Atom&) { return std::optional(kUnknownSize); });
  return size && *size > 0 ? size : std::nullopt;
}

}  // namespace

double estimate_work(const Model& model, const SizeOf& size_of) {
  return work_of(model.graph(), size_of);
}

DType working_precision(const Model& model) {
  std::map<DType, double> counts;
  for (const Node* node : all_nodes(model.graph())) {
    // A Cast rounds the same way in every graph.
    if (has_trait(*node, Trait::Casts)) continue;
    for (const Value* result : node->outputs()) {
      if (result && is_float(result->dtype)) {
        counts[result->dtype] += elements_of(result, at_unknown_sizes);
      }
    }
  }
  const auto most = std::ranges::max_element(counts, {}, [](auto& entry) { return entry.second; });
  return most == counts.end() ? DType::Undefined : most->first;
}

int64_t affordable_loop_trips(const Model& model) {
  constexpr double kBudget = 4e9;
  constexpr double kFewestTrips = 1000;
  constexpr double kMostTrips = 1e6;
  double costliest = 1;
  for (const Node* node : all_nodes(model.graph())) {
    const Graph* body = node->graph_attr("body");
    if (!body) continue;
    double trip = 0;
    for (const Node* inner : all_nodes(*body)) {
      trip += kWorkPerNode + (has_trait(*inner, Trait::Gathers) ? 0 : weights_of(*inner));
    }
    costliest = std::max(costliest, trip);
  }
  return static_cast<int64_t>(std::clamp(kBudget / costliest, kFewestTrips, kMostTrips));
}

}  // namespace onnx_opt
