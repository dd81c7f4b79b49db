#include "precision/integer/grids.hpp"

#include <algorithm>
#include <cmath>

#include "ops/traits.hpp"
#include "precision/emitter.hpp"

namespace onnx_opt {
namespace {

/// A grid that ends where the clamp does makes the clamp needless.
const Value& result_of(const Node& node) {
  const Node* reader = node.output()->only_reader();
  return reader && reader->is("Relu|Clip") && reader->output() ? *reader->output() : *node.output();
}

/// Whether the node picks among its first input's elements, and so can work on codes as they are.
bool only_picks(const Node& node) {
  return node.is("MaxPool") ||
         (has_trait(node, Trait::Resizes) && node.string_attr("mode", "nearest") == "nearest");
}

/// ONNX Runtime 1.26 or 1.32 gets these wrong, or fails, once they lie between pairs.
bool breaks_between_pairs(const Node& node) {
  if (has_trait(node, Trait::Resizes)) {
    return node.find_attribute("axes") ||
           node.string_attr("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  }
  return node.is("AveragePool") &&
         (node.find_attribute("dilations") ||
          (node.int_attr("ceil_mode", 0) != 0 && node.int_attr("count_include_pad", 0) != 0));
}

/// ONNX Runtime carries a DequantizeLinear forward through the nodes that only move or pick.
bool leads_to_breakage(const Node& node) {
  if (breaks_between_pairs(node)) return true;
  if (!has_trait(node, Trait::MovesData) && !only_picks(node)) return false;
  return std::ranges::any_of(node.outputs(), [](const Value* result) {
    return result && std::ranges::any_of(result->uses(), [](const Use& use) {
             return use.index == 0 && leads_to_breakage(*use.node);
           });
  });
}

/// ONNX Runtime moves the Transposes of its integer kernels through a Resize as if that had no
/// `axes`. They stop at a Reshape.
void keep_layout_of_input(Node& resize) {
  Value* const x = resize.input(0);
  const Emitter emit(resize, x->name + "_in_order");
  resize.set_input(0,
                   emit.node("Reshape", {x, emit.node("Shape", {x})}, {{"allowzero", int64_t{1}}}));
}

/// A global pool gives too few numbers to calibrate on, and costs little in float32.
bool has_integer_kernel(const Node& node) {
  return (node.is("Add|Concat") || has_trait(node, Trait::Pools) || only_picks(node)) &&
         !breaks_between_pairs(node);
}

/// The inputs that are images, as opposed to weights and sizes.
std::span<Value* const> images_of(const Node& node) {
  return node.is("Add|Concat") ? node.inputs() : node.inputs().first(1);
}

}  // namespace

ActivationGrid grid_over(const Range& range) {
  const float scale = range.highest > range.lowest ? (range.highest - range.lowest) / 255 : 1;
  return {scale, static_cast<int>(std::nearbyint(-range.lowest / scale))};
}

bool Grids::can_calibrate(const Node& convolution, const Ranges& ranges) {
  const Value* bias = convolution.input(2);
  return (!bias || bias->constant) && !convolution.input(0)->constant &&
         ranges.contains(convolution.output()) && !result_of(convolution).is_output();
}

Grids::Grids(const Model& model, const Nodes& convolutions, const Ranges& ranges) {
  const auto add = [&](const Value& value) {
    grids_.try_emplace(&value, grid_over(ranges.at(&value)));
  };
  const auto is_codes = [&](const Value* value) { return results_.contains(value); };
  for (const Node* node : all_nodes(model.graph())) {
    if (convolutions.contains(node)) {
      add(*node->input(0));
    } else if (!has_integer_kernel(*node) || node->outputs().size() != 1 ||
               !ranges.contains(node->output()) || result_of(*node).is_output() ||
               !std::ranges::all_of(images_of(*node), is_codes)) {
      continue;
    }
    const Value& result = only_picks(*node) ? *node->output() : result_of(*node);
    if (only_picks(*node)) grids_.emplace(&result, of(*node->input(0)));
    add(result);
    results_.insert(&result);
    integer_nodes_.insert(node);
  }
}

void Grids::insert_pairs(const Node& node, Node& copy) {
  for (size_t index = 0; index < node.inputs().size(); ++index) {
    const Value* value = node.input(index);
    const bool is_operand = integer_nodes_.contains(&node) && index < images_of(node).size();
    if (!is_operand && (!results_.contains(value) || has_trait(node, Trait::ReadsShape))) continue;
    Value* const x = copy.input(index);
    Value*& codes = codes_[value];
    if (!codes) {
      const Emitter after(x->graph(), x->name + "_codes", 0);
      codes = after.node("QuantizeLinear", {x, after.scalar(of(*value).scale),
                                            after.scalar(of(*value).zero, DType::UInt8)});
    }
    const Emitter emit(copy, x->name + "_dequantized");
    Value* const scale = codes->producer()->input(1);
    if (is_operand ||
        !(has_trait(node, Trait::Convolves | Trait::Product) || leads_to_breakage(node))) {
      copy.set_input(index,
                     emit.node("DequantizeLinear", {codes, scale, codes->producer()->input(2)}));
    } else {
      // ONNX Runtime would quantize a float layer that it finds between two pairs.
      Value* steps =
          emit.node("Sub", {emit.cast(codes, DType::Float), emit.scalar(of(*value).zero)});
      copy.set_input(index, emit.node("Mul", {steps, scale}));
    }
  }
  if (!integer_nodes_.empty() && has_trait(node, Trait::Resizes) && node.find_attribute("axes"))
    keep_layout_of_input(copy);
}

}  // namespace onnx_opt
