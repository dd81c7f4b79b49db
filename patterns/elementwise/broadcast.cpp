// Leaves to an operator's own broadcasting what an Expand, a ConstantOfShape or an Unsqueeze
// spelled out before it.

#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

/// Whether `node` repeats its first input, or only puts axes of size 1 in front of it.
bool only_broadcasts(const Node& node) {
  if (node.is("Expand")) return true;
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
  const Node* producer = produced_by(value, "Expand|Unsqueeze|Reshape");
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
  if (node.is("Min|Max|Sum|Mean") && patch.opset() < 8) return no_match();
  // A node with many operands is rare, and trying each would take quadratic time.
  if (node.inputs().size() > 3) return no_match();
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* source = broadcast_source(patch, node.input(index));
    if (!source || (node.is("MatMul") && !matmul_can_broadcast(*source, *node.input(index))))
      continue;
    Inputs inputs = inputs_of(node);
    inputs[index] = source;
    const Node& direct = patch.copy_of(node, inputs);
    if (same_shape(*direct.output(), *node.output())) return patch.replace(node, direct);
  }
  return no_match();
}

/// f(Expand(x, shape), numbers...) -> Expand(f(x, numbers...), shape)
Outcome postpone_broadcast(const Node& node, Patch& patch) {
  const Node* widening = nullptr;
  Inputs inputs = inputs_of(node);
  for (const Value*& input : inputs) {
    if (!input || (input->constant && has_one_element(*input))) continue;
    if (widening) return no_match();
    widening = private_producer(input, "Expand|ConstantOfShape", node);
    input = widening ? broadcast_source(patch, input) : nullptr;
    if (!input) return no_match();
  }
  const DType type = node.output()->dtype;
  const bool can_expand =
      bit_width(type) >= 8 && (is_integer(type) || type == DType::Bool ||
                               (is_plain_float(type) && type != DType::BFloat16));
  if (!widening || !can_expand || node.output()->elements) return no_match();
  const Value* small = patch.copy_of(node, inputs).output();
  return patch.replace(node.output(), patch.add("Expand", {small, widening->inputs().back()}));
}

}  // namespace

Rules broadcast_rules() {
  const std::string broadcasting(kBroadcastingOps);
  return {
      {"implicit-broadcast",
       "Skips an Expand, ConstantOfShape or Unsqueeze that the next operator's broadcasting makes "
       "needless",
       op(broadcasting + "|MatMul"), skip_broadcast, kExact},
      {"expand-last",
       "Does elementwise work before an Expand or ConstantOfShape, on the small tensor",
       op(broadcasting + "|Cast|Not|Neg|Abs|Sqrt|Exp|Log|Reciprocal"), postpone_broadcast, kExact},
  };
}

}  // namespace onnx_opt
