#include "patterns/analysis/padding.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "ops/reduction.hpp"
#include "ops/slice.hpp"
#include "patterns/analysis/interval.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/product.hpp"
#include "shape/section.hpp"

namespace onnx_opt {
namespace {

using enum Demand::Kind;

/// The largest number in the few plain steps that make `value` from an input with two axes. Absent
/// if it is made otherwise, and so is unlikely to mark padding.
std::optional<double> largest_number_in_mask(const Value& value) {
  constexpr size_t kMaxValues = 96;
  std::vector<const Value*> pending = {&value};
  std::unordered_set<const Value*> seen;
  bool reads_input = false;
  double largest = 0;
  while (!pending.empty()) {
    const Value* next = pending.back();
    pending.pop_back();
    if (!next || next->elements || !seen.insert(next).second) continue;
    if (next->constant && is_float(next->dtype)) {
      const auto number = uniform_number(next);
      if (!number) return std::nullopt;
      largest = std::max(largest, std::abs(*number));
    }
    reads_input |= next->is_input() && next->rank() == 2;
    const Node* step = next->producer();
    if (!step || has_trait(*step, Trait::ReadsShape)) continue;
    if (seen.size() > kMaxValues || has_trait(*step, Trait::Product | Trait::ControlFlow))
      return std::nullopt;
    pending.insert(pending.end(), step->inputs().begin(), step->inputs().end());
  }
  return reads_input ? std::optional(largest) : std::nullopt;
}

bool is_mask(const Value& value, int64_t rank, int64_t axis, const Dim& length) {
  return value.rank() == rank && value.dim(axis) == length && largest_number_in_mask(value);
}

/// Whether scores hold no second mask, which could bring a visible key down to the hidden ones.
bool is_unmasked(const Value& scores, int depth = 4) {
  if (is_made_of_products(scores)) return true;
  const Node* sum = depth > 0 ? produced_by(&scores, "Add") : nullptr;
  if (sum) return is_unmasked(*sum->input(0), depth - 1) && is_unmasked(*sum->input(1), depth - 1);
  constexpr double kLargest = 1e20;
  const Interval bounds = interval_of(scores);
  return -kLargest < bounds.low && bounds.high < kLargest;
}

/// A product that quantizes its own operand takes the range from all rows.
bool is_rowwise_product(const Node& node) {
  return node.is("MatMul") ||
         (has_trait(node, Trait::Product) && has_trait(node, Trait::ReadsQuantized) &&
          !has_trait(node, Trait::Jumps));
}

bool is_pointwise(const Node& node) {
  return has_trait(node, Trait::Elementwise) ||
         node.is("com.microsoft.BiasGelu|com.microsoft.FastGelu");
}

/// Whether a node that keeps the rank of its first input keeps the positions of `axis` apart too.
bool keeps_apart(const Node& node, int64_t axis) {
  const int64_t rank = node.output()->rank();
  if (is_pointwise(node)) return true;
  if (has_trait(node, Trait::Rotates) || is_rowwise_product(node)) return axis < rank - 1;
  if (has_trait(node, Trait::Softmax | Trait::NormalizesRows)) {
    const auto mixed = ops::normalized_axes_of(node);
    return mixed && (axis < mixed->begin || axis >= mixed->end);
  }
  if (has_trait(node, Trait::Reduces)) {
    const auto reduction = ops::reduction_of(node);
    return reduction && !reduction->reduces(axis);
  }
  if (node.is("Slice")) {
    const auto slice = ops::slice_of(node);
    return slice && std::ranges::count(*slice, axis, &ops::SlicedAxis::axis) == 0;
  }
  return node.is("Concat|Split") && normalized_axis(node.int_attr("axis", 0), rank) != axis;
}

std::optional<int64_t> axis_before_reshape(const Value& from, const Value& to, int64_t axis) {
  const Dim inner = product(std::span(*to.shape).subspan(axis + 1));
  for (int64_t source = 1; inner.is_constant() && inner != 0 && source < from.rank(); ++source) {
    if (from.dim(source) == to.dim(axis) &&
        product(std::span(*from.shape).subspan(source + 1)) == inner)
      return source;
  }
  return std::nullopt;
}

/// The axis of input `index` that becomes `axis` of the result, position by position and within
/// each entry of the batch.
std::optional<int64_t> source_axis(const Node& node, size_t index, int64_t axis) {
  const Value& from = *node.input(index);
  const Value& to = *node.output();
  if (has_trait(node, Trait::Reshapes))
    return index == 0 ? axis_before_reshape(from, to, axis) : std::nullopt;
  if (from.rank() != to.rank()) return std::nullopt;
  if (node.is("Transpose")) {
    const auto permutation = permutation_of(node);
    return permutation && permutation->front() == 0 ? std::optional((*permutation)[axis])
                                                    : std::nullopt;
  }
  if (node.is("MatMul") && index == 1)
    return axis == to.rank() - 1 ? std::optional(axis) : std::nullopt;
  const bool is_data = index == 0 || is_pointwise(node) || node.is("Concat");
  return is_data && keeps_apart(node, 0) && keeps_apart(node, axis) ? std::optional(axis)
                                                                    : std::nullopt;
}

/// An operand's axis of positions, and which of them a node reads.
struct Reading {
  int64_t axis;
  Demand demand;
};

/// The scores on their way into a masked Softmax, and the values that its result weighs.
std::optional<Reading> read_by_attention(const Node& node, size_t index) {
  const bool weighs = node.is("MatMul") && index == 1;
  const Node* softmax =
      weighs ? produced_by(node.input(0), "Softmax") : private_reader(*node.output(), "Softmax");
  const auto keys =
      softmax && node.input(index)->rank() == 4 ? key_mask_of(*softmax) : std::nullopt;
  if (!keys || keys->mask == node.input(index) || (!weighs && node.is("MatMul")))
    return std::nullopt;
  return Reading{weighs ? 2 : 3, *keys};
}

/// Rows of features that a classifier picks, or that pooling multiplies by a mask.
std::optional<Reading> read_by_head(const Node& node, size_t index, const Dim& length) {
  constexpr int64_t kFewPositions = 16;
  if (node.input(index)->rank() != 3) return std::nullopt;
  if (const auto section = index == 0 ? section_of(node) : std::nullopt) {
    if (section->axis != 1 || !provably_le(section->end - section->begin, kFewPositions))
      return std::nullopt;
    return Reading{1, {.kind = Range, .begin = section->begin, .end = section->end}};
  }
  const bool weighs = node.is("MatMul") && index == 1;
  const bool selects = node.is("Where") && index > 0;
  if ((!weighs && !selects && !node.is("Mul")) || node.output()->rank() != 3) return std::nullopt;
  const Value* mask = node.input(selects ? 0 : 1 - index);
  const int64_t axis = weighs ? 2 : 1;
  if (!is_mask(*mask, 3, axis, length)) return std::nullopt;
  return Reading{1, {.kind = Nonzero, .mask = mask, .axis = axis, .is_inverted = index == 2}};
}

/// Visits each node after all its readers.
class Analyser {
 public:
  Analyser(Dim batch, Dim length) : batch_(std::move(batch)), length_(std::move(length)) {}

  PaddingAnalysis run(const Graph& graph) && {
    const std::vector<Node*> nodes = graph.nodes();
    for (const Node* node : nodes | std::views::reverse) {
      const Need need = result_.needs[node] = need_of_results(*node);
      for (size_t index = 0; index < node->inputs().size(); ++index) {
        if (!node->input(index)) continue;
        Reads& reads = reads_[node->input(index)];
        ++reads.count;
        if (!has_trait(*node, Trait::ReadsShape)) reads.add(need_of_input(*node, index, need));
      }
    }
    return std::move(result_);
  }

 private:
  struct Reads {
    size_t count = 0;
    std::optional<Need> need;

    void add(const Need& more) {
      need = !need
                 ? more
                 : Need{need->padded_axes & more.padded_axes, need->sparse_axes & more.sparse_axes};
    }
  };

  Need need_of_results(const Node& node) {
    Reads all;
    for (const Value* result : node.outputs()) {
      if (!result || !result->is_used()) continue;
      // Readers in subgraphs have not been counted.
      const Reads& reads = reads_[result];
      if (result->is_output() || reads.count != result->uses().size()) return {};
      all.add(reads.need.value_or(Need{}));
    }
    return node.output() && node.output()->shape ? all.need.value_or(Need{}) : Need{};
  }

  bool holds_positions(const Value& value, int64_t axis) const {
    constexpr int64_t kMaxRank = 8;
    return axis > 0 && axis < value.rank() && value.rank() <= kMaxRank && value.dim(0) == batch_ &&
           value.dim(axis) == length_;
  }

  Need need_of_input(const Node& node, size_t index, const Need& of_result) {
    const Value& input = *node.input(index);
    Need need;
    for (int64_t axis = 1; of_result.padded_axes >> axis != 0; ++axis) {
      const auto source = of_result.skips(axis) ? source_axis(node, index, axis) : std::nullopt;
      if (source && holds_positions(input, *source))
        need.add_axis(*source, of_result.is_sparse(axis));
    }
    if (!node.output() || node.output()->rank() < 1 || input.rank() < 3 || input.dim(0) != batch_)
      return need;

    auto reading = read_by_attention(node, index);
    if (reading && of_result.skips(2) && reading->demand.mask->dim(2) == length_)
      reading->demand.has_kept_queries = true;
    if (!reading && need.padded_axes == 0) reading = read_by_head(node, index, length_);
    if (!reading || !holds_positions(input, reading->axis)) return need;
    const Demand& demand = reading->demand;
    if (demand.mask &&
        (demand.mask->dim(demand.axis) != length_ || node.output()->dim(0) != batch_))
      return need;
    if (result_.demands.try_emplace(&node, demand).first->second == demand)
      need.add_axis(reading->axis, demand.kind == Range);
    return need;
  }

  Dim batch_;
  Dim length_;
  std::unordered_map<const Value*, Reads> reads_;
  PaddingAnalysis result_;
};

}  // namespace

std::optional<Demand> key_mask_of(const Node& softmax) {
  const Node* masking = private_producer(softmax.input(0), "Add|Where", softmax);
  const Value& scores = *softmax.input(0);
  if (!masking || scores.rank() != 4 || scores.dtype != DType::Float ||
      ops::normalized_axes_of(softmax) != ops::AxisSpan{3, 4}) {
    return std::nullopt;
  }
  for (const size_t side : {1, 0}) {
    if (!is_unmasked(*masking->input(masking->is("Where") ? 2 - side : 1 - side))) continue;
    if (masking->is("Where")) {
      const auto fill = single_number(masking->input(1 + side));
      if (fill && *fill < -kHidingGap && is_mask(*masking->input(0), 4, 3, scores.dim(3)))
        return Demand{
            .kind = SelectedKeys, .mask = masking->input(0), .axis = 3, .is_inverted = side == 0};
    } else if (const Value* bias = masking->input(side);
               bias->rank() == 4 && bias->dim(3) == scores.dim(3) &&
               largest_number_in_mask(*bias) > kHidingGap) {
      return Demand{.kind = BiasedKeys, .mask = bias, .axis = 3};
    }
  }
  return std::nullopt;
}

PaddingAnalysis analyse_padding(const Graph& graph, const Dim& batch, const Dim& length) {
  return Analyser(batch, length).run(graph);
}

bool treats_rows_apart(const Node& node) {
  return node.output()->rank() == 3 && !has_trait(node, Trait::Rotates) && keeps_apart(node, 0) &&
         keeps_apart(node, 1);
}

}  // namespace onnx_opt
