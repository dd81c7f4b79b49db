#include "rewrite/size_plan.hpp"

#include <algorithm>
#include <numeric>
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

using Axes = SizeSources::Axes;
using Reach = SizeSources::Reach;

/// How many nodes of arithmetic are worth spending to get a Shape out of a fusion's way.
constexpr int64_t kHarmSurcharge = 16;
/// Counting stops here: any plan is better.
constexpr int64_t kMaxCost = 400;
/// Only so many readers of a value are searched for a node to share; the rest is left to CSE.
constexpr size_t kMaxReadersSearched = 256;

constexpr int64_t kShapeRangeOpset = 15;
constexpr int64_t kIntegerMinMaxOpset = 12;
constexpr int64_t kAllowZeroOpset = 14;

SizePlan numbers(const Ints& values) { return {.constant = Tensor::list(values)}; }

SizePlan node(std::string_view op, std::vector<SizePlan> inputs, Attributes attributes = {}) {
  SizePlan plan{.op = op, .inputs = std::move(inputs), .attributes = std::move(attributes)};
  plan.cost.nodes = 1;
  for (const SizePlan& input : plan.inputs) plan.cost.add(input.cost);
  return plan;
}

void keep_cheaper(std::optional<SizePlan>& best, std::optional<SizePlan> other) {
  if (other && (!best || other->cost.nodes < best->cost.nodes)) best = std::move(other);
}

Axes axes_read_by(const Node& shape) {
  const int64_t rank = std::max<int64_t>(shape.input(0)->rank(), 0);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  return {shape.input(0), clamped(shape.int_attr("start", 0)),
          clamped(shape.int_attr("end", rank))};
}

/// Whether `candidate` is the node that `plan` describes. `inputs` is null at the constants.
bool is_node_of(const Node& candidate, const SizePlan& plan, const Inputs& inputs) {
  if (!candidate.is(plan.op) || candidate.inputs().size() != inputs.size()) return false;
  if (plan.op == "Shape") return axes_read_by(candidate) == plan.cost.reads[0];
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Value* input = candidate.input(index);
    const bool is_same = inputs[index] ? input == inputs[index]
                                       : input && input->constant == plan.inputs[index].constant;
    if (!is_same) return false;
  }
  return candidate.attributes == plan.attributes;
}

/// A way to write a Reshape's target.
struct Spelling {
  bool copies = false;
  std::optional<size_t> inferred;
};

Dims spelled(const Dims& from, const Dims& to, const Spelling& spelling) {
  Dims target = to;
  for (size_t axis = 0; spelling.copies && axis < std::min(from.size(), to.size()); ++axis) {
    if (!to[axis].is_constant() && to[axis] == from[axis]) target[axis] = 0;
  }
  if (spelling.inferred) target[*spelling.inferred] = -1;
  return target;
}

/// A -1 has no solution when another size is 0.
bool may_infer(const Dims& to, size_t inferred) {
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (axis != inferred && !provably_le(1, to[axis])) return false;
  }
  return true;
}

/// Whether it does no harm that a 0 at `axis` of the target copies the input's size.
bool may_copy(const Dims& from, const Dims& to, size_t axis) {
  return provably_le(1, to[axis]) || (axis < from.size() && is_zero_whenever(from[axis], to[axis]));
}

/// The simplest come first.
std::vector<Spelling> spellings_of(const Dims& to, const Dims* existing) {
  std::vector<Spelling> spellings{{.copies = true}, {.copies = false}};
  for (size_t axis = to.size(); axis-- > 0;) {
    const bool is_inferred_now = existing && (*existing)[axis] == -1;
    if (to[axis].is_constant() || !(is_inferred_now || may_infer(to, axis))) continue;
    spellings.push_back({.copies = true, .inferred = axis});
    spellings.push_back({.copies = false, .inferred = axis});
  }
  return spellings;
}

/// ONNX Runtime puts a -1 in place of a target's one computed size, which fails if an axis that is
/// copied is empty.
bool invites_unsound_inference(const Dims& to, const Dims& target) {
  const auto is_computed = [](const Dim& size) { return !size.is_constant(); };
  if (std::ranges::count_if(target, is_computed) != 1 || std::ranges::count(target, -1) > 0) {
    return false;
  }
  return target != to && !may_infer(to, std::ranges::find_if(target, is_computed) - target.begin());
}

/// Whether `target` gives `to` with the default meaning of 0. `trusted` is known to.
bool works_with_copying(const Dims& from, const Dims& to, const Dims& target, const Dims* trusted) {
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const bool is_trusted = trusted && (*trusted)[axis] == target[axis];
    if (target[axis] != -1 && !is_trusted && !may_copy(from, to, axis)) return false;
  }
  return true;
}

}  // namespace

void SizeCost::add(const SizeCost& other) {
  nodes += other.nodes;
  reads.insert(reads.end(), other.reads.begin(), other.reads.end());
}

bool SizeCost::reads_the_same_as(const SizeCost& other) const {
  return std::ranges::is_permutation(reads, other.reads);
}

SizePlan SizePlanner::shape_of(const Axes& axes) {
  Attributes range;
  if (axes.begin > 0) range.push_back({"start", axes.begin});
  if (axes.end < axes.tensor->rank()) range.push_back({"end", axes.end});
  SizePlan plan = node("Shape", {{.existing = axes.tensor}}, std::move(range));
  plan.cost.add(
      {.nodes = sources_.is_harmless(*axes.tensor) ? 0 : kHarmSurcharge, .reads = {axes}});
  return plan;
}

SizePlan SizePlanner::read(const Axes& axes) {
  if (axes.is_whole() || patch_.opset() >= kShapeRangeOpset) return shape_of(axes);
  Ints indices(axes.end - axes.begin);
  std::iota(indices.begin(), indices.end(), axes.begin);
  return node("Gather", {shape_of({axes.tensor, 0, axes.tensor->rank()}), numbers(indices)});
}

std::optional<SizePlan> SizePlanner::single(const Dim& size) {
  if (size.is_constant()) return numbers({size.offset()});
  if (const auto axes = sources_.find({&size, 1}, Reach::Inputs)) return read(*axes);
  std::optional<SizePlan> best = computed(size);
  if (const auto axes = sources_.find({&size, 1}, Reach::Any)) keep_cheaper(best, read(*axes));
  return best;
}

std::optional<SizePlan> SizePlanner::combined(std::string_view op, const Dim& a, const Dim& b) {
  auto left = single(a);
  auto right = left ? single(b) : std::nullopt;
  if (!right) return std::nullopt;
  return node(op, {std::move(*left), std::move(*right)});
}

std::optional<SizePlan> SizePlanner::computed(const Dim& size) {
  if (const Atom* atom = as_atom(size)) return computed(*atom);
  const std::span<const Term> terms = terms_of(size);
  const Term& last = terms.back();
  if (terms.size() == 1 && size.offset() == 0) {
    Term rest{.factors = last.factors};
    if (last.coefficient != 1) return combined("Mul", dim_of(rest), last.coefficient);
    rest.factors.pop_back();
    return combined("Mul", dim_of(rest), dim_of(last.factors.back()));
  }
  if (const Dim common = common_factor(size, 0); common != 1) {
    if (const auto rest = exact_div(size, common)) return combined("Mul", *rest, common);
  }
  const auto is_subtracted = [](const Term& term) {
    return term.coefficient < 0 && term.coefficient != Bounds::kLowest;
  };
  if (const auto term = std::ranges::find_if(terms, is_subtracted); term != terms.end()) {
    return combined("Sub", size - dim_of(*term), 0 - dim_of(*term));
  }
  const Dim addend = size.offset() != 0 ? size.offset() : dim_of(last);
  if (addend == Bounds::kLowest || last.coefficient == Bounds::kLowest) return std::nullopt;
  return combined("Add", size - addend, addend);
}

std::optional<SizePlan> SizePlanner::computed(const Atom& atom) {
  const Dims& operands = atom.operands;
  if (atom.kind == Atom::Kind::FloorDiv) {
    // Div rounds toward zero, and must not come to divide by 0 where the graph did not.
    if (!provably_le(0, operands[0]) || !provably_le(1, operands[1])) return std::nullopt;
    return combined("Div", operands[0], operands[1]);
  }
  const bool is_extreme = atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max;
  if (!is_extreme || patch_.opset() < kIntegerMinMaxOpset) return std::nullopt;
  std::vector<SizePlan> inputs;
  for (const Dim& operand : operands) {
    auto input = single(operand);
    if (!input) return std::nullopt;
    inputs.push_back(std::move(*input));
  }
  return node(atom.kind == Atom::Kind::Min ? "Min" : "Max", std::move(inputs));
}

std::optional<std::pair<SizePlan, size_t>> SizePlanner::leading_piece(std::span<const Dim> sizes) {
  const bool is_constant = sizes[0].is_constant();
  const auto differs = [&](const Dim& size) { return size.is_constant() != is_constant; };
  const size_t run = std::ranges::find_if(sizes, differs) - sizes.begin();
  if (is_constant) return std::pair(numbers(constants_of(sizes.first(run)).value()), run);
  const auto is_input_axis = [&](const Dim& size) {
    return sources_.find({&size, 1}, Reach::Inputs).has_value();
  };
  for (size_t count = run; count > 1; --count) {
    const std::span<const Dim> piece = sizes.first(count);
    const Reach reach = std::ranges::all_of(piece, is_input_axis) ? Reach::Inputs : Reach::Harmless;
    if (const auto axes = sources_.find(piece, reach)) return std::pair(read(*axes), count);
  }
  auto plan = single(sizes[0]);
  if (!plan) return std::nullopt;
  return std::pair(std::move(*plan), size_t{1});
}

std::optional<SizePlan> SizePlanner::list(const Dims& sizes) {
  if (const auto values = constants_of(sizes)) return numbers(*values);
  if (const auto axes = sources_.find(sizes, Reach::Inputs, true)) return read(*axes);
  if (sizes.size() == 1) return single(sizes[0]);

  std::optional<SizePlan> best;
  std::vector<SizePlan> pieces;
  std::span<const Dim> rest = sizes;
  while (auto piece = rest.empty() ? std::nullopt : leading_piece(rest)) {
    pieces.push_back(std::move(piece->first));
    rest = rest.subspan(piece->second);
  }
  if (rest.empty() && pieces.size() == 1) {
    best = std::move(pieces[0]);
  } else if (rest.empty()) {
    best = node("Concat", std::move(pieces), {{"axis", int64_t{0}}});
  }
  if (const auto axes = sources_.find(sizes, Reach::Inputs)) keep_cheaper(best, read(*axes));
  if (const auto axes = sources_.find(sizes, Reach::Any, true)) keep_cheaper(best, read(*axes));
  return best;
}

std::optional<SizePlan> SizePlanner::scalar(const Dim& size) {
  if (size.is_constant()) return SizePlan{.constant = Tensor::list({size.offset()}).reshaped({})};
  auto plan = single(size);
  if (!plan) return std::nullopt;
  if (plan->op != "Gather") return node("Squeeze", {std::move(*plan)});
  plan->inputs[1].constant = plan->inputs[1].constant.reshaped({});
  return plan;
}

std::optional<ReshapePlan> SizePlanner::reshape(const Value& x, const Dims& to,
                                                const Node* existing) {
  const Dims from = x.shape.value_or(Dims());
  if (const auto target = constant_target(from, to)) return ReshapePlan{numbers(*target)};
  const Value* given = existing ? existing->input(1) : nullptr;
  const Dims* written = given && given->elements ? &*given->elements : nullptr;
  const Dims* trusted = written && existing->int_attr("allowzero", 0) == 0 ? written : nullptr;

  std::optional<ReshapePlan> best;
  for (const Spelling& spelling : spellings_of(to, written)) {
    const Dims target = spelled(from, to, spelling);
    if (invites_unsound_inference(to, target)) continue;
    const bool allow_zero = !works_with_copying(from, to, target, trusted);
    if (allow_zero && (target != to || patch_.opset() < kAllowZeroOpset)) continue;
    auto plan = list(target);
    if (plan && (!best || plan->cost.nodes < best->target.cost.nodes)) {
      best = {std::move(*plan), allow_zero};
    }
  }
  return best;
}

SizeCost SizePlanner::cost_of(const Value& value) {
  SizeCost cost;
  add_cost(value, cost);
  return cost;
}

void SizePlanner::add_cost(const Value& value, SizeCost& cost) {
  const Node* producer = value.producer();
  if (!producer || cost.nodes >= kMaxCost) return;
  if (has_trait(*producer, Trait::ReadsShape) && producer->input(0)) {
    const bool is_harmless = sources_.is_harmless(*producer->input(0));
    return cost.add(
        {.nodes = is_harmless ? 1 : 1 + kHarmSurcharge, .reads = {axes_read_by(*producer)}});
  }
  ++cost.nodes;
  for (const Value* input : producer->inputs()) {
    if (input) add_cost(*input, cost);
  }
}

const Value* SizePlanner::build(const SizePlan& plan) {
  if (plan.op.empty()) return plan.existing ? plan.existing : patch_.constant(plan.constant);
  Inputs inputs;
  for (const SizePlan& input : plan.inputs)
    inputs.push_back(input.constant ? nullptr : build(input));

  const std::span<const Use> uses = (*std::ranges::find_if(inputs, std::identity()))->uses();
  for (const Use& use : uses.first(std::min(uses.size(), kMaxReadersSearched))) {
    const Node& reader = *use.node;
    if (&reader.graph() == &patch_.root().graph() && reader.is_attached() &&
        is_node_of(reader, plan, inputs)) {
      return reader.output();
    }
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!inputs[index]) inputs[index] = build(plan.inputs[index]);
  }
  return patch_.add(plan.op, inputs, plan.attributes);
}

const Value* SizePlanner::build(const Value* x, const ReshapePlan& plan) {
  Attributes attributes;
  if (plan.allow_zero) attributes.push_back({"allowzero", int64_t{1}});
  return patch_.add("Reshape", {x, build(plan.target)}, std::move(attributes));
}

std::optional<Ints> constant_target(const Dims& from, const Dims& to) {
  for (const Spelling& spelling : spellings_of(to, nullptr)) {
    const Dims target = spelled(from, to, spelling);
    auto values = constants_of(target);
    if (values && works_with_copying(from, to, target, nullptr)) return values;
  }
  return std::nullopt;
}

}  // namespace onnx_opt
