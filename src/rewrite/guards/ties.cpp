#include "rewrite/guards/ties.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "ops/quantization.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

bool may_be_float(const Value* value) {
  return value && (value->dtype == DType::Undefined || is_float(value->dtype));
}

/// The distinct magnitudes in a stretch from the middle, since tables often begin with zeros.
std::set<double> sample_of(const Tensor& tensor) {
  constexpr int64_t kSampleSize = 128;
  const int64_t count = std::min(kSampleSize, tensor.size());
  std::set<double> sample{0};
  for (int64_t index = 0; index < count; ++index) {
    const double size = std::abs(tensor.double_at((tensor.size() - count) / 2 + index));
    if (std::isfinite(size)) sample.insert(size);
  }
  return sample;
}

/// Whether the constant holds many numbers that are no multiples of one step, as 0.1 and 0.3 are.
bool is_trained(const Value* value) {
  constexpr size_t kMinDistinct = 8;
  constexpr double kMaxSteps = 2048, kTolerance = 0.01;
  if (!value || !is_float(value->dtype) || !is_plain_number(value->constant.dtype())) return false;
  const std::set<double> sample = sample_of(value->constant);
  if (sample.size() < kMinDistinct) return false;
  const double peak = *sample.rbegin();
  double gap = peak;
  for (auto next = std::next(sample.begin()); next != sample.end(); ++next)
    gap = std::min(gap, *next - *std::prev(next));
  const auto is_step = [&](double step) {
    return std::ranges::all_of(
        sample, [&](double size) { return std::abs(std::remainder(size / step, 1)) < kTolerance; });
  };
  if (peak >= 1 && is_step(1)) return false;
  return peak / gap > kMaxSteps || !is_step(peak / std::round(peak / gap));
}

/// Whether the node's results are in no exact relation to its inputs.
bool scatters(const Node& node) {
  if (has_trait(node, Trait::NormalizesRows | Trait::Attends | Trait::ReadsQuantized)) return true;
  if (!has_trait(node, Trait::Product | Trait::Convolves | Trait::Recurrent)) return false;
  const auto is_weight = [](const Value* v) { return is_trained(v) || ops::is_dequantized(v); };
  return is_weight(node.input(0)) || is_weight(node.input(1));
}

/// Whether an embedding, a quantized layer or a node that scatters, went into `value` not long
/// before.
bool is_scattered(const Value* value) {
  constexpr size_t kMaxAncestors = 256;
  Inputs ancestors{value};
  std::unordered_set<const Value*> seen;
  for (size_t next = 0; next < std::min(ancestors.size(), kMaxAncestors); ++next) {
    const Node* node = ancestors[next]->producer();
    if (!node || jumps_at_threshold(*node)) continue;
    if (scatters(*node) || has_trait(*node, Trait::Softmax | Trait::Dequantizes)) return true;
    if (has_trait(*node, Trait::Gathers) && is_trained(node->input(0))) return true;
    for (const Value* input : node->inputs()) {
      if (produced_by(input, Trait::ReadsQuantized)) return true;
      if (may_be_float(input) && seen.insert(input).second) ancestors.push_back(input);
    }
  }
  return false;
}

/// The values whose last bits carry over into `value`.
Inputs sources_of(const Value& value) {
  const Node* node = value.is_input() ? value.graph().owner() : value.producer();
  if (!node || scatters(*node)) return {};
  Inputs sources(node->inputs().begin(), node->inputs().end());
  for (const Graph* subgraph : node->subgraphs()) {
    // Only an If keeps its results apart. In a loop any state may feed any other.
    const bool are_apart = subgraph->inputs().empty();
    for (size_t index = 0; index < subgraph->outputs().size(); ++index) {
      if (!are_apart || index == value.output_index())
        sources.push_back(subgraph->outputs()[index].value);
    }
  }
  return sources;
}

}  // namespace

// A fusion is worth the chance of a flip among scattered values. Other rewrites gain too little.
std::optional<Outcome> Ties::objection(const PatchContent& patch, bool is_fusion) {
  for (const auto& [old_value, new_value] : patch.replacements) {
    const Reach reach = reach_of(old_value);
    if (reach == Reach::Nothing) continue;
    if ((reach == Reach::Step && !is_fusion) || !is_scattered(old_value)) {
      return decline("feeds-rounding", "'{}' is rounded or compared, so its last bit counts",
                     old_value->name);
    }
  }
  return std::nullopt;
}

void Ties::follow(const PatchContent& patch) {
  if (!reach_) return;
  for (const auto& [old_value, new_value] : patch.replacements)
    mark(new_value, reach_of(old_value));
  for (const auto& node : patch.nodes) {
    mark_inputs(*node);
    for (const Graph* subgraph : node->subgraphs()) {
      for (const Node* inner : all_nodes(*subgraph)) mark_inputs(*inner);
    }
  }
}

Ties::Reach Ties::reach_of(const Value* value) {
  if (!reach_) {
    reach_.emplace();
    for (const Node* node : all_nodes(*graph_)) mark_inputs(*node);
  }
  const auto found = reach_->find(value);
  return found == reach_->end() ? Reach::Nothing : found->second;
}

void Ties::mark_inputs(const Node& node) {
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    if (jumps_at_threshold(node, index)) mark(node.input(index), Reach::Step);
    if (has_trait(node, Trait::Chooses)) mark(node.input(index), Reach::Choice);
  }
}

void Ties::mark(const Value* start, Reach reach) {
  for (Inputs pending{start}; !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!may_be_float(value) || reach_of(value) >= reach) continue;
    (*reach_)[value] = reach;
    std::ranges::copy(sources_of(*value), std::back_inserter(pending));
  }
}

}  // namespace onnx_opt
