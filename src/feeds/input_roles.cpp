#include "feeds/input_roles.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <unordered_set>
#include <vector>

#include "ir/operands.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

using Kind = InputRole::Kind;

constexpr int kMaxSteps = 600;
constexpr int kLookBack = 6;
constexpr double kLargestBound = 1 << 20;

bool moves_elements(const Node& node) {
  return has_trait(node, Trait::MovesData | Trait::Fills | Trait::Quantizes | Trait::Dequantizes) ||
         node.is("CastLike|Clip");
}

bool is_arithmetic(const Node& node) { return has_trait(node, Trait::Adds | Trait::Scales); }

/// Whether nothing of a mask is left after the node.
bool absorbs_masks(const Node& node) {
  return has_trait(node, Trait::ReadsShape | Trait::Softmax | Trait::Product | Trait::Convolves |
                             Trait::Recurrent);
}

/// As in attention scores or angles, unlike a layer of weights.
bool multiplies_results(const Node& node) {
  return has_trait(node, Trait::Product) && !has_trait(node, Trait::ReadsQuantized) &&
         !node.is("Gemm");
}

bool is_range(const Node& node) { return node.is("Range"); }

/// An input's values on their way through the graph.
struct Trace {
  const Value* value = nullptr;
  /// The elements are still `input * factor + offset`.
  bool is_linear = true;
  int64_t factor = 1;
  int64_t offset = 0;
  /// They have only been moved and added to.
  bool is_additive = true;
  /// They have been combined with the result of a matrix product.
  bool met_scores = false;
  /// They have gone through a matrix product, as angles do and masks do not.
  bool is_multiplied = false;
  /// They have been turned into true and false, counted, or otherwise used up as numbers.
  bool is_tested = false;
};

/// The nearest node that is `wanted` among the last few that made `value`.
const Node* made_by(const Value* value, bool (*wanted)(const Node&), int depth = kLookBack) {
  const Node* node = value ? value->producer() : nullptr;
  if (!node || wanted(*node)) return node;
  if (depth == 0) return nullptr;
  if (moves_elements(*node) || node->is("Cast|Tanh")) {
    return made_by(node->input(0), wanted, depth - 1);
  }
  if (!is_arithmetic(*node) && !node->is("Where")) return nullptr;
  for (const Value* input : node->inputs()) {
    if (const Node* found = made_by(input, wanted, depth - 1)) return found;
  }
  return nullptr;
}

std::optional<Dim> size_along(const Value* value, int64_t axis) {
  if (!value) return std::nullopt;
  const auto normal = normalized_axis(axis, value->rank());
  return normal ? std::optional(value->dim(*normal)) : std::nullopt;
}

/// The number of rows that input `index` of `node` selects from, if it selects.
std::optional<Dim> table_size(const Node& node, size_t index) {
  if (index == 1 && has_trait(node, Trait::Gathers | Trait::Scatters)) {
    const int64_t axis = node.int_attr("axis", node.int_attr("batch_dims", 0));
    return size_along(node.input(0), axis).value_or(2);
  }
  if (index == 0 && node.is("OneHot")) {
    return Dim(std::llround(single_number(node.input(1)).value_or(2)));
  }
  if (index == 1 && node.is("NegativeLogLikelihoodLoss|SoftmaxCrossEntropyLoss")) {
    return size_along(node.input(0), 1);
  }
  if (index == 1 && node.is("com.microsoft.GatherBlockQuantized")) {
    return size_along(node.input(0), node.int_attr("gather_axis", 0));
  }
  if (index == 3 && node.is("RotaryEmbedding")) return size_along(node.input(1), 0);
  if (index == 1 && node.is("com.microsoft.RotaryEmbedding")) return size_along(node.input(2), 0);
  if (node.is("com.microsoft.EmbedLayerNormalization")) {
    if (index == 0) return size_along(node.input(2), 0);
    if (index == 1) return size_along(node.input(4), 0);
    if (index == 8) return size_along(node.input(3), 0);
  }
  return std::nullopt;
}

/// The size of the axis whose valid part input `index` of `node` measures, if it does.
std::optional<Dim> measured_size(const Node& node, size_t index) {
  if (index == 4 && has_trait(node, Trait::Recurrent)) {
    return size_along(node.input(0), node.int_attr("layout", 0));
  }
  if (index == 1 && node.is("ReverseSequence")) {
    return size_along(node.input(0), node.int_attr("time_axis", 0));
  }
  if (index == 6 && node.is("Attention")) return size_along(node.input(1), -2);
  if (index == 3 && node.is("com.microsoft.Attention") && node.input(3)->rank() == 1) {
    return size_along(node.input(0), 1);
  }
  if (has_trait(node, Trait::Orders)) {
    if (const Node* range = made_by(node.input(1 - index), is_range)) {
      return size_along(range->output(), 0);
    }
  }
  return std::nullopt;
}

/// GroupQueryAttention is told the length of its keys twice, once less 1.
std::optional<Dim> exact_value(const Node& node, size_t index) {
  if (!node.is("com.microsoft.GroupQueryAttention") || (index != 5 && index != 6)) {
    return std::nullopt;
  }
  const Dim total =
      size_along(node.input(0), 1).value_or(1) + size_along(node.input(3), 2).value_or(0);
  return index == 5 ? total - 1 : total;
}

bool takes_count(const Node& node, size_t index) {
  return (index == 0 && node.is("Loop|ConstantOfShape")) || node.is("Range") ||
         (index > 0 && has_trait(node, Trait::TakesSizes));
}

bool takes_mask(const Node& node, size_t index) {
  return (index == 3 && node.is("Attention")) ||
         ((index == 3 || index == 5) && node.is("com.microsoft.Attention")) ||
         ((index == 4 || index == 5) && node.is("com.microsoft.MultiHeadAttention")) ||
         (index == 7 && node.is("com.microsoft.EmbedLayerNormalization"));
}

class RoleFinder {
 public:
  explicit RoleFinder(const Value& input) : input_(input), is_float_(is_float(input.dtype)) {}

  InputRole find() {
    follow({}, &input_);
    for (int steps = 0; !pending_.empty(); pending_.pop_front()) {
      const Trace trace = pending_.front();
      for (const Use& use : trace.value->uses()) {
        if (++steps > kMaxSteps) return role_;
        judge(trace, *use.node, use.index);
        pass_through(trace, *use.node, use.index);
      }
    }
    return role_;
  }

 private:
  void propose(Kind kind, const std::optional<Dim>& limit = std::nullopt) {
    if (kind < role_.kind) return;
    if (kind > role_.kind) role_.limits.clear();
    role_.kind = kind;
    if (limit) role_.limits.push_back(*limit);
  }

  void judge(const Trace& trace, const Node& node, size_t index) {
    if (trace.is_linear && input_.dtype != DType::Bool) judge_number(trace, node, index);
    if (!is_float_ && node.is("Sin|Cos") && !trace.is_tested) propose(Kind::Position);
    if (trace.is_multiplied || input_.rank() < 2 || input_.dim(-1) == 1) return;
    if (takes_mask(node, index) || (node.is("Softmax") && (trace.met_scores || !is_float_))) {
      propose(is_float_ && trace.is_additive ? Kind::AdditiveMask : Kind::KeepMask);
    }
    const bool is_truth = node.is("Cast") && node.output()->dtype == DType::Bool;
    if (!is_float_ && trace.is_linear && (is_truth || weighs_floats(node, index))) {
      propose(Kind::KeepMask);
    }
  }

  /// As in a mean over the tokens that are no padding. Pixels and samples have narrower types.
  bool weighs_floats(const Node& node, size_t index) const {
    if (!node.is("Mul") || input_.rank() != 2 || bit_width(input_.dtype) < 32) return false;
    const Value* other = node.input(1 - index);
    return other && !other->constant && is_float(other->dtype) && other->rank() > 2 &&
           !produced_by(other, "Unsqueeze|Expand");
  }

  void judge_number(const Trace& trace, const Node& node, size_t index) {
    if (const auto rows = table_size(node, index)) {
      propose(Kind::Index, floor_div(*rows - trace.offset, trace.factor));
    } else if (const auto exact = exact_value(node, index)) {
      propose(Kind::Exact, exact);
    } else if (is_float_) {
      if (trace.value == &input_) note_comparison(trace, node, index);
    } else if (const auto size = measured_size(node, index)) {
      propose(Kind::Length, size);
    } else if (index == 1 && node.is("Reshape") && trace.value == &input_) {
      propose(Kind::ShapeTarget);
    } else if (takes_count(node, index)) {
      propose(Kind::Count);
    } else {
      note_comparison(trace, node, index);
    }
  }

  /// Ids are only tested for equality. A lone number is also tried on both sides of a bound.
  void note_comparison(const Trace& trace, const Node& node, size_t index) {
    if (!has_trait(node, Trait::Compares)) return;
    const auto number = single_number(node.input(1 - index));
    if (!number) return;
    const double met = (*number - trace.offset) / trace.factor;
    const bool is_bound = has_trait(node, Trait::Orders);
    if (is_bound && met < kLargestBound) role_.bound = std::max(role_.bound, met);
    if (input_.rank() > 1 && (is_bound || is_float_)) return;
    for (const double special : is_bound ? std::vector{met + 1, met - 1} : std::vector{met}) {
      if (std::ranges::count(role_.special_values, special) == 0) {
        role_.special_values.push_back(special);
      }
    }
  }

  void pass_through(Trace trace, const Node& node, size_t index) {
    if (moves_elements(node) || (!is_float_ && node.is("ReduceMax"))) {
      if (index > 0) return;
    } else if (node.is("Cast")) {
      const DType to = node.output()->dtype;
      trace.is_tested |= to == DType::Bool;
      trace.is_linear &= to != DType::Bool;
      trace.is_additive &= is_float(to);
    } else if (is_arithmetic(node)) {
      apply_arithmetic(trace, node, index);
    } else if (multiplies_results(node) && !is_float_ && trace.is_linear) {
      trace.is_linear = false;
      trace.is_multiplied = true;
    } else if (has_trait(node, Trait::Compares | Trait::Logical) || node.is("Neg|Log") ||
               (node.is("Where") && index == 0)) {
      trace.is_linear = trace.is_additive = false;
      trace.is_tested = true;
    } else if (has_trait(node, Trait::Scatters)) {
      if (index == 1) return;
    } else if (!node.is("Concat|Where") && !has_trait(node, Trait::Extremum)) {
      // Integers may take any way to the scores. Floats that do are more likely to be data.
      if (is_float_ || absorbs_masks(node)) return;
      trace.is_linear = trace.is_additive = false;
      trace.is_tested = true;
    }
    if ((has_trait(node, Trait::Adds) || node.is("Mul|Where")) && !trace.met_scores) {
      for (const Value* other : node.inputs()) {
        trace.met_scores |= other != trace.value && made_by(other, multiplies_results) != nullptr;
      }
    }
    for (const Value* output : node.outputs()) follow(trace, output);
  }

  static void apply_arithmetic(Trace& trace, const Node& node, size_t index) {
    constexpr double kLargest = 1 << 20;
    const auto number = single_number(node.input(1 - index));
    const bool is_small = number && *number >= 0 && *number < kLargest;
    const bool is_bounded = trace.factor < kLargest && trace.offset < kLargest;
    trace.is_additive &= node.is("Add");
    if (!is_bounded) {
      trace.is_linear = false;
      return;
    }
    if (node.is("Add") && is_small) {
      trace.offset += std::llround(*number);
    } else if (node.is("Add")) {
      trace.factor *= 2;  // leaves half of a table to the other operand
    } else if (node.is("Mul") && is_small) {
      const int64_t factor = std::max<int64_t>(std::llround(*number), 1);
      trace.factor *= factor;
      trace.offset *= factor;
    } else if (node.is("Mul") || index == 1) {
      trace.is_linear = false;
    }
  }

  void follow(Trace trace, const Value* value) {
    if (!value || !seen_.insert(value).second) return;
    trace.value = value;
    pending_.push_back(trace);
  }

  const Value& input_;
  bool is_float_;
  InputRole role_;
  std::deque<Trace> pending_;
  std::unordered_set<const Value*> seen_;
};

}  // namespace

InputRole role_of(const Value& input) { return RoleFinder(input).find(); }

}  // namespace onnx_opt
