// Arithmetic on sizes, and the operands of Reshape, Expand and Slice that it computes.

#include <algorithm>

#include "ops/slice.hpp"
#include "ops/traits.hpp"
#include "patterns/rules.hpp"
#include "rewrite/size_plan.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

Outcome fold_known_elements(const Match& match, Patch& patch) {
  Outcome outcome = no_match();
  for (const Value* value : match.root().outputs()) {
    if (!value || !value->elements || !value->is_used()) continue;
    const auto numbers = constants_of(*value->elements);
    if (!numbers) {
      if (outcome.kind == Outcome::Kind::NoMatch && has_trait(match.root(), Trait::ReadsShape))
        outcome = decline("varies", "the sizes vary from run to run");
      continue;
    }
    const Ints shape = constants_of(*value->shape).value();
    outcome =
        patch.replace(value, patch.constant(Tensor::from_ints(value->dtype, shape, *numbers)));
  }
  return outcome;
}

/// Of two equally cheap ways, the planned one wins if it reads other tensors, so that all sizes
/// come to share the same few Shape nodes. How the rest is spelled is for other rules to decide.
bool is_better(const SizeCost& planned, const SizeCost& present) {
  return planned.nodes < present.nodes ||
         (planned.nodes == present.nodes && !planned.reads_the_same_as(present));
}

bool is_size_list(const Value* value) {
  return value && value->elements && value->dtype == DType::Int64 && value->rank() <= 1;
}

/// Whether the value is more than a step toward other sizes.
bool is_end_result(const Value& value) {
  const auto takes_result = [](const Use& use) { return !is_size_list(use.node->output()); };
  return value.is_output() || std::ranges::any_of(value.uses(), takes_result);
}

Outcome no_cheaper(const Value& sizes) {
  return decline("no-cheaper", "no cheaper way is known to compute '{}'", sizes.name);
}

Outcome rebuild_sizes(const Match& match, Patch& patch) {
  Outcome outcome = no_match();
  for (const Value* value : match.root().outputs()) {
    if (!is_size_list(value) || !value->is_used() || constants_of(*value->elements)) continue;
    SizePlanner planner(patch);
    const Dims& sizes = *value->elements;
    const auto plan = value->rank() == 0 ? planner.scalar(sizes[0]) : planner.list(sizes);
    outcome = no_cheaper(*value);
    if (!plan) continue;
    const SizeCost present = planner.cost_of(*value);
    if (is_end_result(*value) ? is_better(plan->cost, present) : plan->cost.nodes < present.nodes) {
      return patch.replace(value, planner.build(*plan));
    }
  }
  return outcome;
}

/// A target that other nodes read too stays in the graph, so a new one must not need a Concat.
bool would_add_nodes(const SizePlan& plan, const Value& target) {
  return plan.op == "Concat" && !target.only_reader();
}

Outcome simplify_reshape(const Match& match, Patch& patch) {
  const Node& reshape = match.root();
  const Value* x = reshape.input(0);
  const Value* target = reshape.input(1);
  const std::optional<Dims>& result = reshape.output()->shape;
  if (!result) return no_match();
  if (x->shape == result) return patch.replace(reshape.output(), x);
  if (target->constant) return no_match();

  SizePlanner planner(patch);
  const auto plan = planner.reshape(*x, *result, &reshape);
  if (!plan) return decline("target-unknown", "'{}' is computed from data", target->name);
  if (!is_better(plan->target.cost, planner.cost_of(*target)) ||
      would_add_nodes(plan->target, *target))
    return no_cheaper(*target);
  return patch.replace(reshape.output(), planner.build(x, *plan));
}

/// Whether `value` goes, after a few changes of type or layout, to a fused operator. Those do not
/// broadcast their masks and positions. With `as_mask`, only attention's masks count.
bool feeds_fused_operator(const Value& value, bool as_mask, int steps = 4) {
  return std::ranges::any_of(value.uses(), [&](const Use& use) {
    const Node& reader = *use.node;
    if (reader.domain == kMicrosoftDomain || has_trait(reader, Trait::Attends | Trait::Rotates))
      return !as_mask || (has_trait(reader, Trait::Attends) && use.index > 2);
    return steps > 0 &&
           (has_trait(reader, Trait::Casts | Trait::Reshapes) || reader.is("Tile|Concat")) &&
           feeds_fused_operator(*reader.output(), as_mask, steps - 1);
  });
}

/// The target of an Expand with 1 for each axis that stays as it is, and no needless leading 1.
Dims least_target(const Node& expand, const ShapeAnalysis& shapes) {
  const Value& x = *expand.input(0);
  const Value& result = *expand.output();
  Dims target = *expand.input(1)->elements;
  const int64_t length = std::ssize(target);
  for (int64_t back = 1; back <= std::min(length, x.rank()); ++back) {
    const Dim& size = x.dim(-back);
    const bool may_be_one =
        !size.is_constant() && feeds_fused_operator(result, !shapes.equal_only_by_name(size));
    if (size == result.dim(-back) && !may_be_one) target[length - back] = 1;
  }
  if (length <= x.rank()) {
    const auto expands = [](const Dim& size) { return size != 1; };
    target.erase(target.begin(), std::ranges::find_if(target, expands));
  }
  return target;
}

Outcome simplify_expand(const Match& match, Patch& patch) {
  const Node& expand = match.root();
  const Value* x = expand.input(0);
  const Value* given = expand.input(1);
  if (!x->shape || !expand.output()->shape) return no_match();
  if (!given->elements) return decline("target-unknown", "'{}' is computed from data", given->name);
  const Dims target = least_target(expand, patch.shapes());
  if (target.empty()) return patch.replace(expand.output(), x);

  SizePlanner planner(patch);
  const auto plan = planner.list(target);
  if (!plan || plan->cost.nodes >= planner.cost_of(*given).nodes || would_add_nodes(*plan, *given))
    return given->constant ? no_match() : no_cheaper(*given);
  return patch.replace(expand.output(), patch.add("Expand", {x, planner.build(*plan)}));
}

/// `bound` as a number, if `position`, which it comes to, is at a fixed distance from either end.
Dim constant_bound(const Dim& bound, const Dim& position, const Dim& size) {
  if (bound.is_constant()) return bound;
  if (position.is_constant()) return position;
  const auto from_end = (position - size).constant();
  if (!from_end) return bound;
  return *from_end == 0 ? Bounds::kHighest : *from_end;
}

struct SliceOperands {
  Dims starts;
  Dims ends;
  Ints axes;
  Ints steps;
};

/// Absent unless a computed bound can go.
std::optional<SliceOperands> simpler_operands(const Node& slice) {
  const auto axes = ops::slice_of(slice);
  if (!axes) return std::nullopt;
  SliceOperands operands;
  bool is_simpler = false;
  for (const ops::SlicedAxis& sliced : *axes) {
    if (!sliced.start || !sliced.end || !sliced.step) return std::nullopt;
    const Dim& size = slice.input(0)->dim(sliced.axis);
    const auto range = *sliced.step > 0 ? range_of(sliced, size) : std::nullopt;
    if (range && *sliced.step == 1 && slice.output()->dim(sliced.axis) == size) {
      is_simpler |= !sliced.start->is_constant() || !sliced.end->is_constant();
      continue;
    }
    operands.starts.push_back(range ? constant_bound(*sliced.start, range->first, size)
                                    : *sliced.start);
    operands.ends.push_back(range ? constant_bound(*sliced.end, range->end, size) : *sliced.end);
    operands.axes.push_back(sliced.axis);
    operands.steps.push_back(*sliced.step);
    is_simpler |= operands.starts.back() != *sliced.start || operands.ends.back() != *sliced.end;
  }
  return is_simpler ? std::optional(operands) : std::nullopt;
}

Outcome simplify_slice(const Match& match, Patch& patch) {
  const Node& slice = match.root();
  const auto operands = slice.output()->shape ? simpler_operands(slice) : std::nullopt;
  if (!operands) {
    if (slice.input(1)->constant && slice.input(2)->constant) return no_match();
    return decline("bounds-move", "no bound is at a fixed distance from an end of its axis");
  }
  if (operands->axes.empty()) return patch.replace(slice.output(), slice.input(0));

  SizePlanner planner(patch);
  Inputs inputs{slice.input(0)};
  for (const Dims* bounds : {&operands->starts, &operands->ends}) {
    const Value* given = slice.input(inputs.size());
    if (given->elements == *bounds && given->dtype == DType::Int64) {
      inputs.push_back(given);
      continue;
    }
    const auto plan = planner.list(*bounds);
    if (!plan || plan->cost.nodes > planner.cost_of(*given).nodes) return no_cheaper(*given);
    inputs.push_back(planner.build(*plan));
  }
  inputs.push_back(patch.ints(operands->axes));
  inputs.push_back(patch.ints(operands->steps));
  return patch.replace(slice.output(), patch.add("Slice", inputs));
}

}  // namespace

Rules shape_rules() {
  return {
      {"known-sizes", "sizes, and comparisons of sizes, that never vary become constants", any_op(),
       fold_known_elements, kExact},
      {"rebuild-sizes", "shape arithmetic is redone in the fewest nodes, from the inputs' axes",
       any_op(), rebuild_sizes, kExact},
      {"reshape-target", "a computed Reshape target gets 0 and -1; a no-op Reshape goes",
       op("Reshape", {any(), any()}), simplify_reshape, kExact},
      {"expand-target", "a computed Expand target gets 1 where an axis stays; a no-op Expand goes",
       op("Expand", {any(), any()}), simplify_expand, kExact},
      {"slice-bounds", "computed Slice bounds at a fixed distance from an end become constants",
       op("Slice", {any(), any(), any()}), simplify_slice, kExact},
  };
}

}  // namespace onnx_opt
