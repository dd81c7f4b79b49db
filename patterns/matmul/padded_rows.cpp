// Leaves the padding of a batch out of the layers that treat each row by itself.
//
// The rows that some output depends on are gathered into one sequence, [1, rows, features]. Before
// any other node they go back to their places, and each row of padding gets a copy of its
// neighbour. One patch covers everything from there to where those copies no longer count.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/product.hpp"
#include "ops/quantization.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/padding.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"
#include "rewrite/emit_shape.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

using enum Demand::Kind;

const Value* emit_ones_where(Patch& patch, const Value* condition) {
  return emit_cast(patch, emit_cast(patch, condition, DType::Bool), DType::Float);
}

/// Reduces ones and zeros in the shape of a mask to [batch, positions along `axis`].
const Value* emit_any(Patch& patch, const Value* ones, int64_t axis) {
  Ints other_axes;
  for (int64_t other = 1; other < ones->rank(); ++other) {
    if (other == axis) continue;
    if (ones->dim(other) != 1) ones = emit_maximum(patch, ones, other);
    other_axes.push_back(other);
  }
  return emit_squeeze(patch, ones, other_axes);
}

/// Works out at run time which positions are kept, as 1 or 0.
class KeptPositions {
 public:
  KeptPositions(Patch& patch, Dim length) : patch_(patch), length_(std::move(length)) {}

  void add(const Demand& demand) {
    if (demand.kind == Range) {
      const Value* before_end = emit_before(demand.end);
      join(read_, demand.begin == 0 ? before_end
                                    : patch_.add("Sub", {before_end, emit_before(demand.begin)}));
      return;
    }
    const Value* mask = demand.is_inverted ? patch_.add("Not", {demand.mask}) : demand.mask;
    const Value* ones =
        demand.kind == Nonzero ? emit_ones_where(patch_, mask) : emit_weighed_keys(demand, mask);
    join(read_, emit_any(patch_, ones, demand.axis));
  }

  /// With the first two sizes of `rows`. They come from its data, since a mask that is declared
  /// with the same batch may be fed with a batch of 1.
  const Value* finish(const Value* rows) {
    const Value* column =
        patch_.add("Gather", {rows, patch_.scalar(DType::Int64, 0)}, {{"axis", int64_t{2}}});
    column = emit_cast(patch_, column, DType::Float);
    join(read_, emit_ones_where(patch_, patch_.add("Less", {column, column})));
    // Every sequence keeps a row, so that there is always one to copy.
    if (!reads_a_key_) join(read_, emit_before(1));
    if (blind_) join(read_, emit_maximum(patch_, patch_.add("Mul", {blind_, read_}), 1));
    return read_;
  }

 private:
  void join(const Value*& all, const Value* more) {
    all = all ? patch_.add("Max", {all, more}) : more;
  }

  const Value* emit_before(const Dim& bound) {
    const Value* positions = emit_positions(patch_, 0, length_);
    return emit_ones_where(patch_, patch_.add("Less", {positions, emit_size(patch_, bound)}));
  }

  const Value* emit_weighed_keys(const Demand& demand, const Value* mask) {
    const bool is_bias = demand.kind == BiasedKeys;
    const auto number = [&](double value) { return patch_.scalar(DType::Float, value); };
    const Value* bias = is_bias ? mask : emit_ones_where(patch_, mask);
    const Value* highest = emit_maximum(patch_, bias, demand.axis);
    const Value* least = is_bias ? patch_.add("Sub", {highest, number(kHidingGap)}) : highest;
    const Value* has_no_weight = patch_.add("Less", {bias, least});
    if (demand.has_kept_queries) {
      const Value* is_blind = patch_.add("Less", {highest, number(is_bias ? -kHidingGap : 1)});
      join(blind_, emit_any(patch_, emit_ones_where(patch_, is_blind), 2));
      has_no_weight = patch_.add("Or", {has_no_weight, is_blind});
    }
    reads_a_key_ |= !demand.has_kept_queries;
    return emit_ones_where(patch_, patch_.add("Not", {has_no_weight}));
  }

  Patch& patch_;
  Dim length_;
  const Value* read_ = nullptr;
  /// The queries whose keys are all hidden. Such a query weighs them all, so if it is kept, its
  /// whole sequence is. Under a causal or a local mask most padding is of this kind.
  const Value* blind_ = nullptr;
  bool reads_a_key_ = false;
};

/// The nodes whose results change in their padding, and the last ones that read such results.
struct Plan {
  std::vector<const Node*> nodes;
  std::unordered_set<const Node*> packed;
  std::vector<Demand> demands;
};

/// Whether the operand has a row for each position of the node's result.
bool has_rows(const Value& operand, const Node& node) {
  return operand.rank() == 3 && operand.dim(0) == node.output()->dim(0) &&
         operand.dim(1) == node.output()->dim(1);
}

bool can_pack(const Node& node, const Need& need) {
  // Where a few positions are all that is read, compute-selected does better.
  if (!need.skips(1) || need.is_sparse(1) || node.outputs().size() != 1 || !treats_rows_apart(node))
    return false;
  if (has_trait(node, Trait::Product)) {
    const auto is_weight = [](const Value* operand) {
      return !operand || operand->constant || ops::is_dequantized(operand) ||
             has_one_element(*operand);
    };
    const bool has_one_matrix =
        node.is("com.microsoft.MatMulNBits") || ops::read_product(node).b->rank() == 2;
    return has_rows(*node.input(0), node) && has_one_matrix &&
           std::ranges::all_of(node.inputs().subspan(1), [&](const Value* operand) {
             return is_weight(operand) && !(operand && has_rows(*operand, node));
           });
  }
  return std::ranges::all_of(node.inputs(), [&](const Value* operand) {
    return !operand || has_rows(*operand, node) ||
           (operand->shape &&
            (operand->rank() < 2 || product(*operand->shape) == operand->dim(-1)));
  });
}

bool is_worth_packing(const Node& node) {
  // With this many products for each element moved, a batch without padding loses about 1%.
  constexpr int64_t kMinWidth = 256;
  return has_trait(node, Trait::Product) && provably_le(kMinWidth, node.input(0)->dim(-1));
}

Plan plan_packing(const Graph& graph, const PaddingAnalysis& analysis) {
  Plan plan;
  std::unordered_set<const Node*> changed;
  for (const Node* node : graph.nodes()) {
    const auto reads = [&](const std::unordered_set<const Node*>& producers) {
      return std::ranges::any_of(node->inputs(), [&](const Value* input) {
        return input && producers.contains(input->producer());
      });
    };
    const Need& need = analysis.needs.at(node);
    if (can_pack(*node, need) && (is_worth_packing(*node) || reads(plan.packed))) {
      plan.packed.insert(node);
    } else if (!reads(changed)) {
      continue;
    }
    plan.nodes.push_back(node);
    if (need.padded_axes != 0) changed.insert(node);
    const auto demand = analysis.demands.find(node);
    if (demand != analysis.demands.end() && std::ranges::count(plan.demands, demand->second) == 0)
      plan.demands.push_back(demand->second);
  }
  return plan;
}

/// Holds each value of a plan packed, whole or both, and converts on demand.
class Packer {
 public:
  /// `is_kept` is 1 or 0 for each position of the batch.
  Packer(Patch& patch, const Value* is_kept) : patch_(patch) {
    places_ =
        emit_unsqueeze(patch, emit_transpose(patch, patch.add("NonZero", {is_kept}), {1, 0}), {0});
    const auto number = [&](double value) { return patch.scalar(DType::Int64, value); };
    const Value* within = patch.add("CumSum", {emit_cast(patch, is_kept, DType::Int64), number(1)});
    const Value* before = patch.add("CumSum", {emit_maximum(patch, within, 1), number(0)},
                                    {{"exclusive", int64_t{1}}});
    // Padding copies a row of its own sequence, since a NaN in another would get past the mask.
    const Value* nearest = patch.add("Max", {within, number(1)});
    slots_ = patch.add("Add", {nearest, patch.add("Sub", {before, number(1)})});
  }

  const Node& rebuild(const Node& node, bool is_packed) {
    Inputs inputs = inputs_of(node);
    for (const Value*& input : inputs) {
      if (input) input = is_packed && has_rows(*input, node) ? packed(input) : whole(input);
    }
    const Node& copy = patch_.copy_of(node, inputs);
    for (const Value* result : node.outputs()) {
      if (result) (is_packed ? packed_ : whole_)[result] = copy.output(result->output_index());
    }
    return copy;
  }

 private:
  const Value* packed(const Value* value) {
    if (const auto found = packed_.find(value); found != packed_.end()) return found->second;
    whole_.try_emplace(value, value);
    return packed_[value] = patch_.add("GatherND", {whole_.at(value), places_});
  }

  const Value* whole(const Value* value) {
    if (const auto found = whole_.find(value); found != whole_.end()) return found->second;
    if (!packed_.contains(value)) return value;
    return whole_[value] =
               patch_.add("Gather", {emit_squeeze(patch_, packed_.at(value), {0}), slots_});
  }

  Patch& patch_;
  /// [1, rows, 2]: where each kept row stands in the batch.
  const Value* places_ = nullptr;
  /// [batch, length]: which kept row goes to each position.
  const Value* slots_ = nullptr;
  std::unordered_map<const Value*, const Value*> packed_;
  std::unordered_map<const Value*, const Value*> whole_;
};

/// One patch serves all the layers that share a mask.
bool is_first_reader(const Node& node, const Value& mask) {
  return std::ranges::none_of(mask.uses(), [&](const Use& use) {
    return use.node->order() < node.order() && use.node->output() &&
           private_reader(*use.node->output(), "Softmax");
  });
}

Outcome skip_padded_rows(const Node& softmax, Patch& patch) {
  const auto keys = patch.opset() >= 12 && patch.target().prefers("packed-rows")
                        ? key_mask_of(softmax)
                        : std::nullopt;
  if (!keys || !is_first_reader(*softmax.input(0)->producer(), *keys->mask)) return no_match();
  const Dims positions = {softmax.input(0)->dim(0), softmax.input(0)->dim(3)};
  const PaddingAnalysis analysis = analyse_padding(softmax.graph(), positions[0], positions[1]);
  const Plan plan = plan_packing(softmax.graph(), analysis);
  if (plan.packed.empty()) return no_match();

  KeptPositions kept(patch, positions[1]);
  for (const Demand& demand : plan.demands) kept.add(demand);
  Packer packer(patch, kept.finish(plan.nodes.front()->input(0)));

  Outcome outcome;
  for (const Node* node : plan.nodes) {
    const Node& copy = packer.rebuild(*node, plan.packed.contains(node));
    if (analysis.needs.at(node).padded_axes == 0) outcome = patch.replace(*node, copy);
  }
  patch.known_to_pay();
  return outcome;
}

}  // namespace

Rules padded_row_rules() {
  return {
      {"skip-padded-rows",
       "Leaves the padding of a batch out of the row-wise layers wherever no output depends on it",
       op("Softmax"), skip_padded_rows, kExact, kFusion}};
}

}  // namespace onnx_opt
