// Linear maps in a row, and constant factors next to them, multiplied out ahead of time.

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

/// The layer that gives `value`, if only `reader` reads that.
std::optional<Linear> private_linear(const Value* value, const Node& reader) {
  if (value->only_reader() != &reader || &value->graph() != &reader.graph()) return std::nullopt;
  auto linear = linear_behind(*value);
  return linear && can_multiply_out(*linear->weight) ? linear : std::nullopt;
}

const Value* emit_flat_bias(Patch& patch, const Linear& linear) {
  return linear.bias ? emit_reshaped(patch, linear.bias, {linear.outputs()}) : nullptr;
}

/// The result of `first`, times a constant matrix.
const Value* emit_composed(Patch& patch, const Linear& first, const Value* matrix,
                           const Value* extra_bias = nullptr) {
  const Value* weight = patch.add("MatMul", {emit_weight(patch, first), matrix});
  const Value* bias = emit_flat_bias(patch, first);
  if (bias) bias = patch.add("MatMul", {bias, matrix});
  if (extra_bias) bias = bias ? patch.add("Add", {bias, extra_bias}) : extra_bias;
  return emit_linear(patch, first.x, weight, bias);
}

/// (x * A + a) * B -> x * (A * B) + a * B
Outcome merge_linear_layers(const Node& node, Patch& patch) {
  auto second = linear_behind(*node.output());
  const auto first = second ? private_linear(second->x, node) : std::nullopt;
  if (!first) return no_match();
  const int64_t elements = first->inputs() * second->outputs();
  if (elements >= first->weight->constant.size() + second->weight->constant.size()) {
    return decline("low-rank", "the two products are less work than their product");
  }
  const int64_t bytes = growth_by_merging(*first->weight, *second->weight, elements);
  if (!fits(bytes, patch)) return too_large(bytes);
  return patch.replace(node.output(), emit_composed(patch, *first, emit_weight(patch, *second),
                                                    emit_flat_bias(patch, *second)));
}

/// Relu(h + a) * B + b -> Max(h, -a) * B + (a * B + b), which passes over the hidden layer once.
Outcome carry_bias_past_relu(const Node& add, Patch& patch) {
  // Where a unit is off, its bias is added and subtracted again, at a cost in precision.
  constexpr double kMaxBias = 4;
  const auto second = linear_behind(*add.output());
  const Node* relu = second ? produced_by(second->x, "Relu") : nullptr;
  const auto first = relu ? private_linear(relu->input(0), *relu) : std::nullopt;
  if (!first || !first->bias || patch.opset() < 8) return no_match();
  if (!private_producer(second->x, "Relu", *second->product))
    return decline("shared", "'{}' has other readers", second->x->name);
  // With two axes, ONNX Runtime has one kernel for a Gemm and its activation.
  if (first->x->rank() < 3 || !patch.target().prefers("bias-past-relu")) {
    return decline("no-faster", "{} runs it no faster", patch.target().name());
  }
  const auto is_small = [](double bias) { return std::abs(bias) <= kMaxBias; };
  if (!std::ranges::all_of(first->bias->constant.to_doubles(), is_small)) {
    return decline("large-offset", "so large a bias would round the other terms");
  }
  const int64_t bytes = cost_of_copy(*first->bias) + cost_of_copy(*second->bias);
  if (!fits(bytes, patch)) return too_large(bytes);

  const Value* bias = emit_flat_bias(patch, *first);
  const Value* hidden = patch.add("Max", {first->product->output(), patch.add("Neg", {bias})});
  const Value* carried = patch.add("MatMul", {bias, second->weight});
  const Value* sum = patch.add("Add", {carried, emit_flat_bias(patch, *second)});
  return patch.replace(add.output(), emit_linear(patch, hidden, second->weight, sum));
}

/// One head of packed attention, with `output` multiplied into its value projection.
const Value* emit_packed_attention(Patch& patch, const Node& attention, const Linear& output) {
  const int64_t total = attention.input(1)->constant.dim(-1);
  Ints sizes = attention.ints_attr("qkv_hidden_sizes", {total / 3, total / 3, total / 3});
  if (sizes.size() != 3) return nullptr;
  const int64_t begin = total - sizes[2];
  const Value* matrix = emit_weight(patch, output);
  Inputs inputs = inputs_of(attention);
  for (const size_t index : {1, 2}) {
    const int64_t axis = inputs[index]->rank() - 1;
    const Value* values = emit_slice(patch, inputs[index], axis, begin, total);
    inputs[index] = emit_concat(
        patch,
        {emit_slice(patch, inputs[index], axis, 0, begin), patch.add("MatMul", {values, matrix})},
        axis);
  }
  Attributes attributes = attention.attributes;
  if (sizes[2] != output.outputs()) {
    sizes[2] = output.outputs();
    attributes = with_attribute(std::move(attributes), {"qkv_hidden_sizes", sizes});
  }
  return patch.add(attention.full_op(), inputs, std::move(attributes));
}

/// (P * (x * V + v)) * O -> P * (x * (V * O) + v * O). With one head, attention's weights P mix
/// positions and never features, so the output projection commutes with them.
Outcome merge_value_and_output(const Node& node, Patch& patch) {
  const auto output = linear_behind(*node.output());
  const Node* mix =
      output ? private_producer(output->x, "MatMul|com.microsoft.Attention", node) : nullptr;
  if (!mix || !can_multiply_out(*output->weight)) return no_match();
  if (output->outputs() > output->inputs()) return decline("wider", "the values would be wider");
  if (mix->is("MatMul")) {
    const auto values = private_linear(mix->input(1), *mix);
    if (!values || values->x->rank() < 2) return no_match();
    if (!fits(cost_of_copy(*values->weight), patch))
      return too_large(cost_of_copy(*values->weight));
    const Value* merged = emit_composed(patch, *values, emit_weight(patch, *output));
    return patch.replace(node.output(), patch.add("MatMul", {mix->input(0), merged}));
  }
  const Value* weight = mix->input(1);
  if (mix->int_attr("num_heads", 0) != 1)
    return decline("several-heads", "each head has its own values");
  if (mix->outputs().size() != 1 || mix->input(4) || !weight->constant || !mix->input(2) ||
      !mix->input(2)->constant) {
    return no_match();
  }
  if (!fits(cost_of_copy(*weight), patch)) return too_large(cost_of_copy(*weight));
  const Value* merged = emit_packed_attention(patch, *mix, *output);
  return merged ? patch.replace(node.output(), merged) : no_match();
}

/// (x * W + b) * c -> x * (W * c) + b * c, for a number or one factor for each feature.
Outcome scale_into_earlier_weight(const Node& node, Patch& patch) {
  const auto operation = constant_operation(node);
  if (!operation) return no_match();
  const bool is_number = scaling_of(node).has_value();
  const LayoutPath path =
      is_number ? private_layout_before(operation->x, node) : LayoutPath{operation->x, &node, {}};
  const auto linear = private_linear(path.source, *path.first_reader);
  if (!linear) return no_match();
  auto factors = is_number ? Numbers{*single_number(operation->constant)}
                           : per_channel(*operation->constant, *operation->x, -1);
  if (!factors) return no_match();
  if (std::ranges::all_of(*factors, scales_exactly)) patch.keeps_bits();
  if (!fits(cost_of_copy(*linear->weight), patch)) return too_large(cost_of_copy(*linear->weight));

  for (double& factor : *factors) factor = node.is("Div") ? 1 / factor : factor;
  const Value* scale = emit_numbers(patch, linear->weight->dtype, {std::ssize(*factors)}, *factors);
  if (!scale) return decline("not-finite", "the new weights would not be finite");
  const Value* weight = patch.add("Mul", {emit_weight(patch, *linear), scale});
  const Value* bias =
      linear->bias ? patch.add("Mul", {emit_flat_bias(patch, *linear), scale}) : nullptr;
  return patch.replace(node.output(),
                       emit_along(patch, path.steps, emit_linear(patch, linear->x, weight, bias)));
}

/// (x * c) * W -> x * (c * W), for a number c.
Outcome scale_into_later_weight(const Node& layer, Patch& patch) {
  const Node* scale = private_producer(layer.input(0), Trait::Scales, layer);
  const auto scaling = scale ? scaling_of(*scale) : std::nullopt;
  const Value* weight = layer.input(1);
  if (!scaling || !weight->constant || !can_multiply_out(*weight)) return no_match();
  // The factor may be the 0.5 of a spelled-out Gelu, by which a runtime recognises that.
  if ((scaling->factor == 0.5 && produced_by(scaling->x, "Mul")) ||
      is_affine_step_of_norm(*scale)) {
    return decline("part-of-pattern",
                   "runtimes recognise a Gelu or a normalization by this factor");
  }
  if (!fits(cost_of_copy(*weight), patch)) return too_large(cost_of_copy(*weight));
  if (scales_exactly(scaling->factor)) patch.keeps_bits();
  Inputs inputs = inputs_of(layer);
  inputs[0] = scaling->x;
  inputs[1] = emit_scaled(patch, weight, scaling->factor);
  return patch.replace(layer, patch.copy_of(layer, inputs));
}

}  // namespace

Rules linear_rules() {
  const std::string scale_summary =
      "Folds a constant factor before or after a layer into the layer's weights";
  return {
      {"merge-linear",
       "Multiplies out two linear layers in a row, or a Conv and a 1x1 Conv, when that is less "
       "work",
       op("MatMul|Gemm"), merge_linear_layers, kRegroups},
      {"merge-value-output",
       "Multiplies the output projection of single-head attention into its value projection",
       op("MatMul"), merge_value_and_output, kRegroups},
      {"relu-bias", "Turns a bias and a Relu between two layers into one Max, for ONNX Runtime",
       op("Add"), carry_bias_past_relu, kRegroups},
      {"scale-into-weights", scale_summary, op("Mul|Div"), scale_into_earlier_weight, kRegroups},
      {"scale-into-weights", scale_summary, op("MatMul|Gemm|Conv|ConvTranspose"),
       scale_into_later_weight, kRegroups},
  };
}

}  // namespace onnx_opt
