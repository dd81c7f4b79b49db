// Leaves to an operator's own broadcasting what an Expand, a ConstantOfShape or an Unsqueeze
// spelled out before it.

#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

/// Whether `node` repeats its first input, or only puts axes of size 1 in front of it.
bool only_broadcasts(const Node& node) {
  if (has_trait(node, Trait::Repeats)) return node.is("Expand");
  const Value& from = *node.input(0);
  const Value& to = *node.output();
  if (!from.shape || from.rank() >= to.rank()) return false;
  Dims padded(to.rank() - from.rank(), 1);
  padded.insert(padded.end(), from.shape->begin(), from.shape->end());
  return padded == to.shape;
}

/// The smaller tensor of which `value` is a broadcast, or null.
const Value* broadcast_source(Patch& patch, const Value* value) {
  if (const Node* fill = produced_by(value, "ConstantOfShape")) {
    const auto* content = fill->attribute<Tensor>("value");
    if (content && content->size() != 1) return nullptr;
    return content ? patch.constant(content->reshaped({})) : patch.scalar(DType::Float, 0);
  }
  const Node* producer = produced_by(value, Trait::Reshapes | Trait::Repeats);
  return producer && only_broadcasts(*producer) ? producer->input(0) : nullptr;
}

/// MatMul broadcasts only the axes before the last two, and ONNX Runtime's not to a size of 0.
bool matmul_can_broadcast(const Value& from, const Value& to) {
  if (from.rank() < 2 || to.rank() < 2) return false;
  for (int64_t back = 1; back <= to.rank(); ++back) {
    const Dim size = back <= from.rank() ? from.dim(-back) : 1;
    if (size != to.dim(-back) && (back <= 2 || !provably_le(1, to.dim(-back)))) return false;
  }
  return true;
}

Outcome skip_broadcast(const Node& node, Patch& patch) {
  if (!node.output()->shape || node.output()->elements) return no_match();
  if (has_trait(node, Trait::Variadic) && patch.opset() < 8) return no_match();
  // A node with many operands is rare, and trying each would take quadratic time.
  if (node.inputs().size() > 3) return no_match();
  Outcome outcome = no_match();
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* operand = node.input(index);
    const Value* source = broadcast_source(patch, operand);
    if (!source) {
      if (produced_by(operand, "Unsqueeze"))
        outcome = decline("inner-axis", "'{}' has a new axis behind an old one", operand->name);
      continue;
    }
    if (node.is("Mul") && produced_by(operand, Trait::Reshapes) && operand->rank() == 4 &&
        !patch.target().prefers("fewest-reshapes")) {
      outcome = decline("engine-pattern", "engines find a rotary embedding by its tables' rank");
      continue;
    }
    if (node.is("MatMul") && !matmul_can_broadcast(*source, *operand)) {
      outcome = decline("matmul-cannot", "MatMul does not broadcast rows, or to an empty batch");
      continue;
    }
    if (node.is("MatMul") && source->constant && !operand->only_reader() &&
        patch.target().prefers("unpacked-head")) {
      outcome = decline("unpacked", "the runtime would pack '{}' as a matrix", source->name);
      continue;
    }
    Inputs inputs = inputs_of(node);
    inputs[index] = source;
    const Node& direct = patch.copy_of(node, inputs);
    if (same_shape(*direct.output(), *node.output())) return patch.replace(node, direct);
    outcome = decline("sets-shape", "the result has its shape from '{}'", operand->name);
  }
  return outcome;
}

/// f(Expand(x, shape), numbers...) -> Expand(f(x, numbers...), shape)
Outcome postpone_broadcast(const Node& node, Patch& patch) {
  const Node* widening = nullptr;
  Inputs inputs = inputs_of(node);
  for (const Value*& input : inputs) {
    if (!input || (input->constant && has_one_element(*input))) continue;
    // Only the first operand of a Clip may have any shape.
    const bool may_shrink = &input == inputs.data() || has_trait(node, Trait::Broadcasts);
    if (widening) return decline("other-operand", "'{}' is no single number", input->name);
    if (!may_shrink) return no_match();
    widening = private_producer(input, "Expand|ConstantOfShape", node);
    input = widening ? broadcast_source(patch, input) : nullptr;
    if (!input) return no_match();
  }
  const DType type = node.output()->dtype;
  const bool can_expand =
      bit_width(type) >= 8 && (is_integer(type) || type == DType::Bool ||
                               (is_plain_float(type) && type != DType::BFloat16));
  if (!widening || !can_expand || node.output()->elements || node.is("PRelu")) return no_match();
  const Value* small = patch.copy_of(node, inputs).output();
  return patch.replace(node.output(), patch.add("Expand", {small, widening->inputs().back()}));
}

}  // namespace

Rules broadcast_rules() {
  return {
      {"implicit-broadcast",
       "Skips an Expand, ConstantOfShape or Unsqueeze that the next operator's broadcasting makes "
       "needless",
       op(operators_with(Trait::Broadcasts) + "|MatMul"), skip_broadcast, kExact},
      {"expand-last",
       "Does elementwise work before an Expand or ConstantOfShape, on the small tensor",
       op(operators_with(Trait::Elementwise)), postpone_broadcast, kExact},
  };
}

}  // namespace onnx_opt
