// Computes only what is read. A Slice or Gather of a few positions moves up through every operator
// that treats positions separately, so a classifier that reads its first token runs most of its
// last layer on that one row.
//
// Axes count from the end here, which is how broadcasting lines them up.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "ops/product.hpp"
#include "ops/reduction.hpp"
#include "ops/slice.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/region.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_shape.hpp"
#include "rewrite/emit_slice.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kPackedAttention = "com.microsoft.Attention";
constexpr std::string_view kMultiHeadAttention = "com.microsoft.MultiHeadAttention";
constexpr std::string_view kSkipNorms =
    "com.microsoft.SkipLayerNormalization|com.microsoft.SkipSimplifiedLayerNormalization";
constexpr int64_t kQueryAxis = -2;
constexpr size_t kAttentionBias = 5;

/// For each input of a node, the axis on which it is cut in order to cut the node's result.
using InputAxes = std::vector<int64_t>;
/// In InputAxes: the input is needed whole.
constexpr int64_t kWhole = 0;

/// Marks the inputs at `indices` as cut on `axis`, except for those that broadcast along it.
std::optional<InputAxes> cut_inputs(const Node& node, std::span<const size_t> indices,
                                    int64_t axis) {
  InputAxes axes(node.inputs().size(), kWhole);
  for (const size_t index : indices) {
    const Value* input = node.input(index);
    if (!input) continue;
    if (!input->shape) return std::nullopt;
    if (input->rank() < -axis || input->dim(axis) == 1) continue;
    if (input->dim(axis) != node.output()->dim(axis)) return std::nullopt;
    axes[index] = axis;
  }
  return axes;
}

std::optional<InputAxes> cut_all_inputs(const Node& node, int64_t axis) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < node.inputs().size(); ++index) indices.push_back(index);
  return cut_inputs(node, indices, axis);
}

InputAxes cut_first_input(const Node& node, int64_t axis) {
  InputAxes axes(node.inputs().size(), kWhole);
  axes[0] = axis;
  return axes;
}

/// Gemm is formed only after this rule.
bool is_matmul(const Node& node) {
  return has_trait(node, Trait::PlainProduct) && !node.is("Gemm");
}

std::optional<InputAxes> through_product(const Node& node, int64_t axis) {
  const auto product = ops::product_of(&node);
  if (!product || product->transpose_a || axis == -1) {
    return std::nullopt;
  }
  return axis == -2 ? cut_first_input(node, axis) : cut_all_inputs(node, axis);
}

/// The packed operator has one input for queries, keys and values, and is taken apart to be cut.
bool can_unpack(const Node& attention) {
  const Value* mask = attention.input(3);
  return attention.input(1)->constant && attention.input(2) && !attention.input(4) &&
         attention.int_attr("do_rotary", 0) == 0 && (!mask || mask->dim(1) != 1);
}

/// Queries do not affect each other, unless a causal or per-query mask ties them to their position.
std::optional<InputAxes> through_attention(const Node& node, int64_t axis) {
  if (axis != kQueryAxis || node.int_attr("unidirectional", 0) != 0 ||
      node.int_attr("is_causal", 0) != 0 || node.input(0)->rank() != node.output()->rank()) {
    return std::nullopt;
  }
  if (node.is("Attention")) return cut_inputs(node, std::vector<size_t>{0, 3}, axis);
  const bool is_packed = node.is(kPackedAttention);
  const Value* mask = node.input(is_packed ? 3 : 4);
  if ((mask && mask->rank() != 2) || node.inputs().size() > kAttentionBias + 1) return std::nullopt;
  if (is_packed ? !can_unpack(node) : !node.input(2)) return std::nullopt;

  InputAxes axes = cut_first_input(node, is_packed ? kWhole : axis);
  // These operators do not broadcast their bias, so it has a row for each query.
  if (const Value* bias = node.input(kAttentionBias)) {
    if (bias->rank() != 4) return std::nullopt;
    axes[kAttentionBias] = axis;
  }
  return axes;
}

std::optional<InputAxes> through_reshape(const Node& node, int64_t axis) {
  const Value& from = *node.input(0);
  const Value& to = *node.output();
  if (!from.shape) return std::nullopt;
  const Dim inner = product(std::span(*to.shape).last(-axis - 1));
  for (int64_t source = -1; source >= -from.rank(); --source) {
    if (from.dim(source) == to.dim(axis) && inner.is_constant() && inner != 0 &&
        product(std::span(*from.shape).last(-source - 1)) == inner) {
      return cut_first_input(node, source);
    }
  }
  return std::nullopt;
}

std::optional<InputAxes> through_reduction(const Node& node, int64_t axis) {
  const auto reduction = ops::reduction_of(node);
  if (!reduction || !reduction->keeps_dims || reduction->reduces(axis + node.output()->rank()))
    return std::nullopt;
  return cut_first_input(node, axis);
}

/// Absent if the node mixes the positions of `axis`.
std::optional<InputAxes> input_axes(const Node& node, int64_t axis) {
  const int64_t rank = node.output()->rank();
  if (has_trait(node, Trait::Elementwise)) return cut_all_inputs(node, axis);
  if (is_matmul(node)) return through_product(node, axis);
  if (has_trait(node, Trait::Reshapes)) return through_reshape(node, axis);
  if (has_trait(node, Trait::Reduces)) return through_reduction(node, axis);
  if (node.is("Attention") || node.is(kPackedAttention) || node.is(kMultiHeadAttention)) {
    return through_attention(node, axis);
  }
  if (node.is("Transpose")) {
    const auto permutation = permutation_of(node);
    if (!permutation) return std::nullopt;
    return cut_first_input(node, (*permutation)[axis + rank] - rank);
  }
  if (node.is(kSkipNorms) || node.is("com.microsoft.BiasGelu|com.microsoft.FastGelu")) {
    return axis < -1 ? cut_all_inputs(node, axis) : std::nullopt;
  }
  if (has_trait(node, Trait::NormalizesRows | Trait::Softmax)) {
    const auto mixed = ops::normalized_axes_of(node);
    if (mixed && mixed->begin > axis + rank) return cut_all_inputs(node, axis);
  }
  return std::nullopt;
}

bool is_costly(const Node* node) { return is_matmul(*node) || has_trait(*node, Trait::Attends); }

/// The positions that a Slice or a Gather reads.
struct Selection {
  int64_t axis;
  /// A Gather's indices; empty for a Slice.
  Ints indices;
  ops::AxisRange range;
  Dim count;
};

std::optional<Selection> selection_of(const Node& node) {
  const int64_t rank = node.input(0)->rank();
  if (!node.output()->shape) return std::nullopt;
  if (node.is("Slice")) {
    const auto ranges = ops::ranges_of(node);
    if (!ranges || ranges->size() != 1) return std::nullopt;
    const ops::AxisRange& range = ranges->front();
    return Selection{range.axis - rank, {}, range, node.output()->dim(range.axis)};
  }
  const auto axis = normalized_axis(node.int_attr("axis", 0), rank);
  const auto indices = node.input(1)->rank() <= 1 ? known_ints(node.input(1)) : std::nullopt;
  if (!axis || !indices || indices->empty()) return std::nullopt;
  return Selection{*axis - rank, *indices, {}, std::ssize(*indices)};
}

/// Whether so few positions are read that cutting the operands pays.
bool is_sparse(const Selection& selection, const Dim& size) {
  constexpr int64_t kFewPositions = 16;
  if (size.is_constant()) return provably_le(selection.count * 2, size);
  return selection.count != size && provably_le(selection.count, kFewPositions);
}

/// Rebuilds the nodes that only serve a selection, for the selected positions alone.
class SelectionMover {
 public:
  SelectionMover(const Node& root, Selection selection, Patch& patch)
      : root_(root), selection_(std::move(selection)), patch_(patch) {
    wanted_[root.input(0)] = selection_.axis;
  }

  /// The root's input at the selected positions; null if that would save no product.
  const Value* emit() {
    constexpr size_t kMaxNodes = 256;
    const auto region =
        private_region(root_, kMaxNodes, [this](const Node& node) { return admit(node); });
    if (std::ranges::none_of(region, is_costly)) return nullptr;
    for (const Node* node : region) {
      if (!rebuild(*node)) return nullptr;
    }
    return cut(root_.input(0), selection_.axis);
  }

  /// Why emit() gave nothing.
  const Outcome& obstacle() const { return obstacle_; }

 private:
  bool admit(const Node& node) {
    const Value* result = node.output();
    const auto wanted = wanted_.find(result);
    if (wanted == wanted_.end() || wanted->second == kWhole || !result->shape) return false;
    const int64_t axis = wanted->second;
    for (const Value* other : node.outputs().subspan(1)) {
      const bool is_cut_sum = node.is(kSkipNorms) && other == node.output(3);
      if (other && other->is_used() && !(is_cut_sum && wanted_[other] == axis)) return false;
    }
    // Fused attention needs at least one query.
    if (has_trait(node, Trait::Attends) && !provably_le(1, selection_.count)) {
      obstacle_ = decline("may-be-empty", "'{}' might be left with no query", node.label());
      return false;
    }
    auto axes = input_axes(node, axis);
    if (!axes) {
      obstacle_ = decline("mixes-positions", "'{}' may combine the positions", node.label());
      return false;
    }

    for (size_t index = 0; index < axes->size(); ++index) {
      const auto [entry, is_new] = wanted_.try_emplace(node.input(index), (*axes)[index]);
      if (!is_new && entry->second != (*axes)[index]) entry->second = kWhole;
    }
    plans_[&node] = {axis, std::move(*axes)};
    return true;
  }

  const Value* cut(const Value* value, int64_t axis) {
    if (axis == kWhole) return value;
    const Value*& known = cuts_[{value, axis}];
    if (known) return known;
    if (selection_.indices.empty()) {
      ops::AxisRange range = selection_.range;
      range.axis = axis + value->rank();
      known = emit_ranges(patch_, value, {range});
    } else {
      known = patch_.add("Gather", {value, patch_.ints(selection_.indices)},
                         {{"axis", axis + value->rank()}});
    }
    return known;
  }

  bool rebuild(const Node& node) {
    const auto& [axis, axes] = plans_.at(&node);
    Inputs inputs = inputs_of(node);
    for (size_t index = 0; index < inputs.size(); ++index) {
      inputs[index] = cut(inputs[index], axes[index]);
    }
    const Value*& result = cuts_[{node.output(), axis}];
    if (has_trait(node, Trait::Reshapes)) {
      Dims dims = *node.output()->shape;
      dims[axis + node.output()->rank()] = inputs[0]->dim(axes[0]);
      result = emit_reshape(patch_, inputs[0], dims);
    } else if (node.is(kPackedAttention)) {
      result = emit_unpacked(node, inputs);
    } else {
      const Node& copy = patch_.copy_of(node, inputs);
      for (size_t index = 0; index < node.outputs().size(); ++index) {
        if (node.output(index)) cuts_[{node.output(index), axis}] = copy.output(index);
      }
    }
    return result && result->shape;
  }

  /// Three projections, of which only the queries' is cut, and MultiHeadAttention.
  const Value* emit_unpacked(const Node& attention, Inputs packed) {
    packed.resize(kAttentionBias + 1);
    const int64_t third = packed[1]->constant.dim(-1) / 3;
    Inputs inputs;
    int64_t begin = 0;
    for (const int64_t width : attention.ints_attr("qkv_hidden_sizes", {third, third, third})) {
      const Value* rows = inputs.empty() ? cut(packed[0], kQueryAxis) : packed[0];
      const Value* weight = emit_slice(patch_, packed[1], 1, begin, begin + width);
      inputs.push_back(patch_.add("MatMul", {rows, weight}));
      begin += width;
    }
    const Value* bias =
        emit_refusing_empty(patch_, packed[2], {packed[0]->dim(0), packed[0]->dim(1)});
    inputs.insert(inputs.end(), {bias, packed[3], packed[kAttentionBias]});
    while (!inputs.back()) inputs.pop_back();

    Attributes attributes = attention.attributes;
    std::erase_if(attributes, [](const Attribute& attribute) {
      return attribute.name != "num_heads" && attribute.name != "scale" &&
             attribute.name != "mask_filter_value";
    });
    return patch_.add(kMultiHeadAttention, inputs, std::move(attributes));
  }

  struct Plan {
    int64_t axis;
    InputAxes input_axes;
  };

  const Node& root_;
  Selection selection_;
  Patch& patch_;
  Outcome obstacle_ = decline("no-product", "no product is computed for it alone");
  /// The axis on which all readers of a value cut it, or kWhole.
  std::unordered_map<const Value*, int64_t> wanted_;
  std::unordered_map<const Node*, Plan> plans_;
  std::map<std::pair<const Value*, int64_t>, const Value*> cuts_;
};

/// Tensors are cut all the time. Only soon after a product is it worth saying why that stays so.
bool follows_product(const Value* value) {
  constexpr int kMaxSteps = 8;
  for (int step = 0; step < kMaxSteps && value && value->producer(); ++step) {
    if (is_costly(value->producer())) return true;
    value = value->producer()->input(0);
  }
  return false;
}

Outcome compute_selected(const Node& root, Patch& patch) {
  const Value* x = root.input(0);
  const auto selection = selection_of(root);
  if (!selection) return no_match();
  const auto explained = [&](Outcome outcome) {
    return selection->axis < -1 && follows_product(x) ? std::move(outcome) : no_match();
  };
  if (!x->only_reader()) {
    return x->is_output() ? explained(decline("shared", "'{}' is an output", x->name)) : no_match();
  }
  if (!is_sparse(*selection, x->dim(selection->axis)))
    return explained(decline("most-positions", "it may read more than a few positions"));
  SelectionMover mover(root, *selection, patch);
  const Value* selected = mover.emit();
  if (!selected) return explained(mover.obstacle());
  if (root.output()->rank() < x->rank()) {
    selected = emit_squeeze(patch, selected, {selection->axis + x->rank()});
  }
  return patch.replace(root.output(), selected);
}

}  // namespace

Rules selection_rules() {
  return {
      {"compute-selected",
       "Moves a Slice or Gather of a few positions up through row-wise operators and attention's "
       "queries, so the rest is never computed",
       op("Slice|Gather"), compute_selected, kExact, kFusion},
  };
}

}  // namespace onnx_opt
