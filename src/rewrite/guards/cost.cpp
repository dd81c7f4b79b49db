// Work is counted in elements passed over. It is a coarse measure, so only a clear loss counts.

#include "rewrite/guards/cost.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>
#include <unordered_set>

#include "ir/dim_terms.hpp"
#include "ops/product.hpp"
#include "ops/traits.hpp"
#include "rewrite/guards/structure.hpp"

namespace onnx_opt {
namespace {

/// What a dynamic axis counts as.
constexpr int64_t kTypicalSize = 32;
/// A product does about so many multiply-adds in the time of one element of an Add.
constexpr double kMultiplyAddsPerElement = 16;
constexpr double kTolerance = 1.1;
/// About the fixed cost of a few nodes.
constexpr double kNegligibleWork = 1 << 14;
/// It spreads through sums, and no comparison with it holds.
constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

double typical(const Dim& size) {
  const auto number = evaluate(size, [](const Atom&) { return std::optional(kTypicalSize); });
  return number && *number >= 0 ? static_cast<double>(*number) : kUnknown;
}

double elements_in(const Value* value) {
  if (!value) return 0;
  if (!value->shape) return kUnknown;
  double count = 1;
  for (const Dim& size : *value->shape) count *= typical(size);
  return count;
}

double multiply_adds(const Node& node) {
  if (has_trait(node, Trait::PlainProduct)) {
    const ops::Product product = ops::read_product(node);
    if (product.a->rank() < 2) return elements_in(product.b);
    return elements_in(node.output()) * typical(product.seen_a(*product.a->shape).back());
  }
  if (!has_trait(node, Trait::PlainConv) || node.input(1)->rank() < 1) return kUnknown;
  const Value* image = node.is("Conv") ? node.output() : node.input(0);
  return elements_in(image) * elements_in(node.input(1)) / typical(node.input(1)->dim(0));
}

double work_of(const Node& node) {
  if (has_trait(node, Trait::Reshapes | Trait::ReadsShape) || node.is("Identity")) return 0;
  if (has_trait(node, Trait::ControlFlow | Trait::Recurrent)) return kUnknown;
  double work = 0;
  for (const Value* output : node.outputs()) work += elements_in(output);
  if (has_trait(node, Trait::Product | Trait::Convolves)) {
    const double adding_the_bias = node.input(2) ? work : 0;
    return work + adding_the_bias + multiply_adds(node) / kMultiplyAddsPerElement;
  }
  const bool shrinks = has_trait(node, Trait::Reduces | Trait::Pools | Trait::PoolsGlobally);
  return shrinks ? work + elements_in(node.input(0)) : work;
}

/// Folding will take the nodes that read only constants.
double work_added(std::span<const Node* const> nodes) {
  std::unordered_set<const Node*> folded;
  double work = 0;
  for (const Node* node : nodes) {
    const auto is_fixed = [&](const Value* value) {
      return !value || value->constant || folded.contains(value->producer());
    };
    if (node->subgraphs().empty() && std::ranges::all_of(node->inputs(), is_fixed)) {
      folded.insert(node);
    } else {
      work += work_of(*node);
    }
  }
  return work;
}

/// Of the nodes that nothing will read any more. It stops counting at `enough`.
double work_removed(const PatchContent& patch, std::span<const Node* const> added, double enough) {
  std::unordered_set<const Value*> kept, gone;
  for (const Node* node : added) kept.insert(node->inputs().begin(), node->inputs().end());
  Inputs pending;
  for (const auto& [old_value, new_value] : patch.replacements) {
    kept.insert(new_value);
    pending.push_back(old_value);
  }
  const auto is_gone = [&](const Value* v) { return !v || !v->is_used() || gone.contains(v); };
  std::unordered_map<const Value*, size_t> readers_lost;
  double work = 0;
  while (!pending.empty() && work < enough) {
    const Value* value = pending.back();
    pending.pop_back();
    const Node* node = value->producer();
    if (!gone.insert(value).second || !node || !std::ranges::all_of(node->outputs(), is_gone))
      continue;
    work += work_of(*node);
    for (const Value* input : node->inputs()) {
      if (!input || input->is_output() || kept.contains(input)) continue;
      // Sizes can be read elsewhere, and later rules will see to that.
      const auto reads_data = [](const Use& u) { return !has_trait(*u.node, Trait::ReadsShape); };
      if (++readers_lost[input] == std::ranges::count_if(input->uses(), reads_data))
        pending.push_back(input);
    }
  }
  return work;
}

}  // namespace

std::optional<Outcome> cost_objection(const PatchContent& patch) {
  if (patch.known_to_pay) return std::nullopt;
  const std::vector<const Node*> nodes = needed_nodes(patch);
  const double added = work_added(nodes);
  const double enough = (added - kNegligibleWork) / kTolerance;
  const double removed = work_removed(patch, nodes, enough);
  if (!(removed < enough)) return std::nullopt;
  return decline("does-not-pay",
                 "the new nodes would pass over {:.0f} elements, and those that go only {:.0f}",
                 added, removed);
}

}  // namespace onnx_opt
