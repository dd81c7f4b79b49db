// Arithmetic with constants, signs and limits.

#include <algorithm>
#include <cmath>

#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/norm/spelled_out.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

Outcome remove_neutral_operand(const Node& node, Patch& patch) {
  const double neutral = has_trait(node, Trait::Scales) || node.is("Pow|And") ? 1 : 0;
  const bool commutes = has_trait(node, Trait::Commutes);
  for (const size_t side : {1, 0}) {
    const Value* operand = node.input(side);
    const Value* x = node.input(1 - side);
    if (uniform_number(operand) != neutral) continue;
    if (side == 0 && !commutes)
      return decline("on-the-left", "{} is neutral only on the right", neutral);
    if (!broadcasts_to(*operand, *x)) {
      return decline("broadcasts", "{} may widen {}", operand->name, x->name);
    }
    if (operand->constant.size() > 1 && is_affine_step_of_norm(node)) {
      return decline("part-of-norm", "runtimes recognise a normalization by this node");
    }
    return patch.replace(node.output(), x);
  }
  return no_match();
}

/// Mul(Transpose(Mul(x, a)), b) -> Transpose(Mul(x, a * b)), through any few layout operators.
Outcome merge_scales(const Node& outer, Patch& patch) {
  const auto second = scaling_of(outer);
  if (!second) {
    const bool is_chain =
        single_number(outer.input(1)) && produced_by(outer.input(0), Trait::Scales);
    return is_chain && is_integer(outer.output()->dtype)
               ? decline("integers", "integer division rounds")
               : no_match();
  }
  const LayoutPath path = private_layout_before(second->x, outer);
  const Node* inner = produced_by(path.source, Trait::Scales);
  const auto first = inner ? scaling_of(*inner) : std::nullopt;
  if (!first) return no_match();
  if (!private_producer(path.source, Trait::Scales, *path.first_reader))
    return decline("shared", "'{}' has other readers", path.source->name);

  const double factor = first->factor * second->factor;
  if (factor == 0 || !std::isfinite(factor))
    return decline("not-representable", "the product of the factors is {}", factor);
  if (scales_exactly(first->factor) && scales_exactly(second->factor)) patch.keeps_bits();
  return patch.replace(outer.output(),
                       emit_along(patch, path.steps, emit_scaled(patch, first->x, factor)));
}

/// What `x + c` or `x - c` adds, for a constant that is one number or one vector.
std::optional<Numbers> offsets_of(const Node& node, const Value& constant, int64_t count) {
  const Tensor& tensor = constant.constant;
  if (tensor.size() != 1 && tensor.size() != count) return std::nullopt;
  Numbers offsets = tensor.size() == 1 ? Numbers(count, tensor.double_at(0)) : tensor.to_doubles();
  for (double& offset : offsets) offset = node.is("Sub") ? -offset : offset;
  return offsets;
}

/// Whether `addend` is one number, such as an epsilon, that loses digits in a sum with `offsets`.
/// Where x cancels those, that number is the whole result.
bool would_be_swallowed(const Numbers& addend, const Numbers& offsets, DType type) {
  constexpr double kMostLost = 1e-5;
  if (addend.empty() || std::ranges::count(addend, addend[0]) != std::ssize(addend)) return false;
  return std::ranges::any_of(offsets, [&](double offset) {
    const double kept = Tensor::scalar(type, offset + addend[0]).double_at(0) - offset;
    return std::abs(kept - addend[0]) > kMostLost * std::abs(addend[0]);
  });
}

/// (x + a) + b -> x + (a + b)
Outcome merge_offsets(const Node& outer, Patch& patch) {
  // Adding and subtracting a large number is a way to round, and a mask's offset must absorb x.
  constexpr double kMaxOffset = 1024;
  constexpr int64_t kMaxElements = 1 << 16;
  const auto second = constant_operation(outer);
  const Node* inner = second ? private_producer(second->x, Trait::Adds, outer) : nullptr;
  const auto first = inner ? constant_operation(*inner) : std::nullopt;
  if (!first || outer.output()->elements || is_affine_step_of_norm(*inner)) return no_match();
  const DType type = first->constant->dtype;
  if (!is_plain_float(type) && type != DType::Int64 && type != DType::Int32) return no_match();

  const Value* wider =
      broadcasts_to(*first->constant, *second->constant) ? second->constant : first->constant;
  const int64_t count = wider->constant.size();
  if (count > kMaxElements || !broadcasts_to(*second->constant, *wider))
    return decline("sum-grows", "the sum of the constants would be a large tensor");
  auto sum = offsets_of(*inner, *first->constant, count);
  const auto addend = offsets_of(outer, *second->constant, count);
  if (!sum || !addend) return no_match();
  const auto is_moderate = [](double offset) { return std::abs(offset) <= kMaxOffset; };
  if (!std::ranges::all_of(*sum, is_moderate) || !std::ranges::all_of(*addend, is_moderate))
    return decline("large-offset", "so large an offset rounds what it is added to");
  if (would_be_swallowed(*addend, *sum, type))
    return decline("small-offset", "the sum of the constants would lose the second");
  std::ranges::transform(*sum, *addend, sum->begin(), std::plus());
  if (!fits(cost_of_copy(*wider), patch)) return too_large(cost_of_copy(*wider));
  const Value* offset = emit_numbers(patch, type, wider->constant.dims(), *sum);
  return patch.replace(outer.output(), patch.add("Add", {first->x, offset}));
}

/// a + (-b) -> a - b, and a - (-b) -> a + b
Outcome absorb_negation(const Node& node, Patch& patch) {
  for (const size_t side : {1, 0}) {
    const Node* negation = private_producer(node.input(side), "Neg", node);
    if (!negation) continue;
    if (side == 0 && node.is("Sub")) return decline("on-the-left", "-a - b needs its negation");
    const Inputs operands = {node.input(1 - side), negation->input(0)};
    return patch.replace(node.output(), patch.add(node.is("Add") ? "Sub" : "Add", operands));
  }
  return no_match();
}

Outcome remove_repetition(const Node& outer, Patch& patch) {
  const Node* inner = produced_by(outer.input(0), Trait::UndoesItself | Trait::Idempotent);
  if (!inner) return no_match();
  if (inner->op != outer.op) return decline("other-operator", "it follows a {}", inner->op);
  const bool undoes_itself = has_trait(outer, Trait::UndoesItself);
  return patch.replace(outer.output(), undoes_itself ? inner->input(0) : inner->output());
}

const Value* emit_clamp(Patch& patch, const Clamp& clamp) {
  const auto bound = [&](double number) { return patch.scalar(clamp.x->dtype, number); };
  if (std::isinf(clamp.high) && clamp.high > 0) {
    return clamp.low == 0 ? patch.add("Relu", {clamp.x})
                          : patch.add("Max", {clamp.x, bound(clamp.low)});
  }
  if (std::isinf(clamp.low)) return patch.add("Min", {clamp.x, bound(clamp.high)});
  if (patch.opset() >= 11) return patch.add("Clip", {clamp.x, bound(clamp.low), bound(clamp.high)});
  return patch.add(
      "Clip", {clamp.x},
      {{"min", static_cast<float>(clamp.low)}, {"max", static_cast<float>(clamp.high)}});
}

Outcome merge_clamps(const Node& outer, Patch& patch) {
  const auto second = clamp_of(outer);
  if (!second && produced_by(outer.input(0), Trait::Clamps))
    return decline("limit-varies", "its limit is not one floating-point constant");
  const Node* inner = second ? private_producer(second->x, Trait::Clamps, outer) : nullptr;
  const auto first = inner ? clamp_of(*inner) : std::nullopt;
  if (!first) return no_match();
  // Min and Max broadcast from opset 8, and runtimes have a float64 Clip from opset 12.
  if (patch.opset() < (first->x->dtype == DType::Double ? 12 : 8)) return no_match();
  const Clamp merged{first->x, std::clamp(first->low, second->low, second->high),
                     std::clamp(first->high, second->low, second->high)};
  if ((std::isinf(merged.low) || std::isinf(merged.high)) &&
      (outer.is("Clip") || inner->is("Clip")))
    return decline("open-clip", "a Clip without a limit still makes infinity finite");
  return patch.replace(outer.output(), emit_clamp(patch, merged));
}

}  // namespace

Rules elementwise_rules() {
  return {
      {"neutral-operand",
       "Removes x+0, x-0, x*1, x/1, x^1 and their boolean kin, unless the constant widens x",
       op("Add|Sub|Mul|Div|Pow|And|Or|Xor"), remove_neutral_operand, kExact},
      {"merge-scales",
       "Merges two multiplications or divisions by a number, also across a Transpose or Reshape",
       op("Mul|Div"), merge_scales, kRegroups},
      {"merge-offsets", "Merges two additions or subtractions of constants", op("Add|Sub"),
       merge_offsets, kRegroups},
      {"absorb-negation", "Turns a+(-b) into a-b, and a-(-b) into a+b", op("Add|Sub"),
       absorb_negation, kExact},
      {"repeated-operator", "Removes a double Neg or Not, and a second Abs, Sign, Relu or rounding",
       op(operators_with(Trait::UndoesItself | Trait::Idempotent)), remove_repetition, kExact},
      {"merge-clips", "Merges a chain of Min, Max, Relu and Clip into one", op("Clip|Relu|Min|Max"),
       merge_clamps, kExact},
  };
}

}  // namespace onnx_opt
