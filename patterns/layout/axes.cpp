// Transposes, Squeezes and Unsqueezes that cancel across the operators between them.

#include <algorithm>
#include <unordered_map>

#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/region.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// Whether the node treats all axes alike, but for one that its `axis` attribute names.
bool commutes_with_transpose(const Node& node) {
  if (has_trait(node, Trait::Softmax)) return node.opset() >= 13;
  return node.is("Concat") || (has_trait(node, Trait::Elementwise) && !node.is("PRelu"));
}

/// Applies one permutation to values, by moving it as far toward the graph's inputs as it is told.
class TransposeMover {
 public:
  TransposeMover(Patch& patch, Ints permutation)
      : patch_(patch), permutation_(std::move(permutation)) {}

  /// Computes the transposed result of `node` from its transposed inputs.
  bool move_through(const Node& node) {
    if (node.output()->rank() != rank()) return false;
    Inputs inputs = inputs_of(node);
    for (const Value*& input : inputs) {
      if (!input) continue;
      input = transposed(input);
      if (!input) return false;
    }
    Attributes attributes = node.attributes;
    if (!has_trait(node, Trait::Elementwise)) {
      const auto axis = normalized_axis(node.int_attr("axis", -1), rank());
      if (!axis) return false;
      const int64_t moved = std::ranges::find(permutation_, *axis) - permutation_.begin();
      attributes = with_attribute(std::move(attributes), {"axis", moved});
    }
    transposed_[node.output()] = patch_.add(node.full_op(), inputs, std::move(attributes));
    return true;
  }

  /// Null if the value would need new axes first.
  const Value* transposed(const Value* value) {
    const Value*& known = transposed_[value];
    if (!known) known = transpose_operand(value);
    return known;
  }

  int added_transposes() const { return added_transposes_; }
  int64_t added_bytes() const { return added_bytes_; }

 private:
  int64_t rank() const { return std::ssize(permutation_); }

  const Value* emit_counted(const Value* x, const Ints& permutation) {
    const Value* result = emit_transpose(patch_, x, permutation);
    added_transposes_ += result != x ? 1 : 0;
    return result;
  }

  const Value* emit_merged(const Node& transpose) {
    const auto first = permutation_of(transpose);
    if (!first || first->size() != permutation_.size()) return nullptr;
    Ints merged;
    for (const int64_t axis : permutation_) merged.push_back((*first)[axis]);
    return emit_counted(transpose.input(0), merged);
  }

  const Value* transpose_operand(const Value* value) {
    if (has_one_element(*value)) return value;
    if (value->constant) {
      if (value->rank() > rank()) return nullptr;
      Ints dims = value->constant.dims();
      dims.insert(dims.begin(), rank() - value->rank(), 1);
      added_bytes_ += cost_of_copy(*value);
      return emit_transpose(patch_, emit_reshaped(patch_, value, dims), permutation_);
    }
    if (value->rank() != rank()) return nullptr;
    const Node* transpose = produced_by(value, "Transpose");
    return transpose ? emit_merged(*transpose) : emit_counted(value, permutation_);
  }

  Patch& patch_;
  Ints permutation_;
  std::unordered_map<const Value*, const Value*> transposed_;
  int added_transposes_ = 0;
  int64_t added_bytes_ = 0;
};

/// The nodes that only serve `root` and lie on a path to it from an earlier Transpose.
std::vector<const Node*> nodes_between_transposes(const Node& root) {
  constexpr size_t kMaxNodes = 32;
  std::vector<const Node*> between;
  const auto follows_transpose = [&](const Value* input) {
    return input &&
           (produced_by(input, "Transpose") || std::ranges::count(between, input->producer()) > 0);
  };
  for (const Node* node : private_region(root, kMaxNodes, commutes_with_transpose)) {
    if (std::ranges::any_of(node->inputs(), follows_transpose)) between.push_back(node);
  }
  return between;
}

/// How many Transposes are read by `nodes` and by nothing else.
int count_private_transposes(const std::vector<const Node*>& nodes) {
  std::unordered_map<const Value*, size_t> reads;
  int count = 0;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (!produced_by(input, "Transpose") || input->is_output()) continue;
      count += ++reads[input] == input->uses().size() ? 1 : 0;
    }
  }
  return count;
}

Outcome cancel_transposes(const Node& root, Patch& patch) {
  const auto permutation = permutation_of(root);
  const auto between = nodes_between_transposes(root);
  const Node* softmax = produced_by(root.input(0), Trait::Softmax);
  if (softmax && !commutes_with_transpose(*softmax))
    return decline("old-softmax", "before opset 13, Softmax works on all axes from one on");
  if (!permutation || between.empty()) return no_match();

  TransposeMover mover(patch, *permutation);
  for (const Node* node : between) {
    if (!mover.move_through(*node)) {
      return decline("ranks-differ", "an operand of {} has fewer axes", node->label());
    }
  }
  if (mover.added_transposes() > count_private_transposes(between)) {
    return decline("no-gain", "other operands would need as many Transposes as are saved");
  }
  if (!fits(mover.added_bytes(), patch)) return too_large(mover.added_bytes());
  return patch.replace(root.output(), mover.transposed(root.input(0)));
}

/// Transpose(a) + Transpose(b) -> Transpose(a + b)
Outcome share_transpose(const Node& node, Patch& patch) {
  if (node.inputs().size() != 2) return no_match();
  const Node* left = private_producer(node.input(0), "Transpose", node);
  const Node* right = private_producer(node.input(1), "Transpose", node);
  const auto permutation = left && right ? permutation_of(*left) : std::nullopt;
  if (!permutation) return no_match();
  if (permutation != permutation_of(*right))
    return decline("other-order", "the operands are transposed in different ways");
  if (!same_shape(*left->output(), *right->output())) return no_match();
  const Value* result = patch.copy_of(node, {left->input(0), right->input(0)}).output();
  return patch.replace(node.output(), emit_transpose(patch, result, *permutation));
}

/// The node that gives the result of `producer` with its reduced or indexed axes kept if they were
/// dropped, and the reverse.
const Value* emit_with_axes_toggled(Patch& patch, const Node& producer) {
  if (!producer.is("Gather")) {
    const int64_t keeps = producer.int_attr("keepdims", 1) == 0 ? 1 : 0;
    return patch.add(producer.op, inputs_of(producer),
                     with_attribute(producer.attributes, {"keepdims", keeps}));
  }
  const Value* index = producer.input(1);
  if (!index->constant || index->constant.size() != 1) return nullptr;
  const Value* toggled = emit_reshaped(patch, index, index->rank() == 0 ? Ints{1} : Ints{});
  return patch.copy_of(producer, {producer.input(0), toggled}).output();
}

Outcome keep_or_drop_axes(const Node& reshape, Patch& patch) {
  const Node* producer =
      private_producer(reshape.input(0), Trait::Reduces | Trait::FindsExtremum, reshape);
  if (!producer) producer = private_producer(reshape.input(0), "Gather", reshape);
  if (!producer || reshape.output()->elements) return no_match();
  const Value* direct = emit_with_axes_toggled(patch, *producer);
  if (!direct) return no_match();
  if (!same_shape(*direct, *reshape.output()))
    return decline("other-axis", "it does more than keep or drop the axes of '{}'",
                   producer->label());
  return patch.replace(reshape.output(), direct);
}

}  // namespace

Rules axis_rules() {
  return {
      {"cancel-transposes",
       "Moves a Transpose through elementwise operators, Softmax and Concat when it then meets "
       "another",
       op("Transpose"), cancel_transposes, kExact},
      {"share-transpose", "Transposes the result of a binary operator instead of both operands",
       op(operators_with(Trait::Broadcasts)), share_transpose, kExact},
      {"keepdims",
       "Lets a reduction or a Gather keep or drop its axis, in place of an Unsqueeze or Squeeze "
       "after it",
       op(operators_with(Trait::Reshapes)), keep_or_drop_axes, kExact},
  };
}

}  // namespace onnx_opt
