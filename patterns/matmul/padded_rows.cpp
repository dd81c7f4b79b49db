// Leaves the padding of a batch out of the layers that treat each row by itself.
//
// The rows that some output depends on are gathered into one sequence, [1, rows, features]. Before
// any other node they go back to their places, and each row of padding gets a copy of its
// neighbour. One patch covers everything from there to where those copies no longer count.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/quantization.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/padding.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_shape.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

using enum Demand::Kind;

const Value* emit_ones_where(Patch& patch, const Value* condition) {
  return emit_cast(patch, emit_cast(patch, condition, DType::Bool), DType::Float);
}

/// True where `demand` reads, in the shape of its mask.
const Value* emit_is_read(Patch& patch, const Demand& demand) {
  const Value* mask = demand.is_inverted ? patch.add("Not", {demand.mask}) : demand.mask;
  if (demand.kind == Nonzero) return mask;
  // A query whose keys are all hidden weighs them all.
  const Value* bias = demand.kind == BiasedKeys ? mask : emit_ones_where(patch, mask);
  const Value* gap = patch.scalar(DType::Float, demand.kind == BiasedKeys ? kHidingGap : 0);
  const Value* least = patch.add("Sub", {emit_maximum(patch, bias, demand.axis), gap});
  return patch.add("Not", {patch.add("Less", {bias, least})});
}

/// 1 at the positions that `demand` reads and 0 elsewhere. It broadcasts to [batch, length].
const Value* emit_demand(Patch& patch, const Demand& demand, const Dim& length) {
  if (demand.kind == Range) {
    const Value* positions = emit_positions(patch, 0, length);
    const auto before = [&](const Dim& bound) {
      return emit_ones_where(patch, patch.add("Less", {positions, emit_size(patch, bound)}));
    };
    return demand.begin == 0 ? before(demand.end)
                             : patch.add("Sub", {before(demand.end), before(demand.begin)});
  }
  const Value* ones = emit_ones_where(patch, emit_is_read(patch, demand));
  Ints other_axes;
  for (int64_t axis = 1; axis < demand.mask->rank(); ++axis) {
    if (axis == demand.axis) continue;
    ones = emit_maximum(patch, ones, axis);
    other_axes.push_back(axis);
  }
  return emit_squeeze(patch, ones, other_axes);
}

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
    return has_rows(*node.input(0), node) && (node.input(1)->rank() == 2 || !node.is("MatMul")) &&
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
    const Value* flat =
        patch.add("Reshape", {emit_cast(patch, is_kept, DType::Int64), patch.ints({-1})});
    const Value* counts = patch.add("CumSum", {flat, patch.scalar(DType::Int64, 0)});
    // Padding before the first kept row gets -1, which is the last.
    const Value* slots = patch.add("Sub", {counts, patch.scalar(DType::Int64, 1)});
    slots_ = emit_regrouped(patch, slots, is_kept->shape.value());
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
  const auto keys = patch.opset() >= 11 && patch.target().prefers("packed-rows")
                        ? key_mask_of(softmax)
                        : std::nullopt;
  if (!keys || !is_first_reader(*softmax.input(0)->producer(), *keys->mask)) return no_match();
  const Dims positions = {softmax.input(0)->dim(0), softmax.input(0)->dim(3)};
  const PaddingAnalysis analysis = analyse_padding(softmax.graph(), positions[0], positions[1]);
  Plan plan = plan_packing(softmax.graph(), analysis);
  if (plan.packed.empty()) return no_match();

  // The root's demand keeps a row of each sequence, so there is always one to copy.
  const Value* is_kept = emit_demand(patch, *keys, positions[1]);
  std::erase(plan.demands, *keys);
  for (const Demand& demand : plan.demands)
    is_kept = patch.add("Max", {is_kept, emit_demand(patch, demand, positions[1])});
  Packer packer(patch,
                is_kept->shape == positions ? is_kept : emit_expand(patch, is_kept, positions));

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
