// Nodes, inputs and outputs that have no effect.

#include <algorithm>

#include "ops/pad.hpp"
#include "ops/resize.hpp"
#include "ops/slice.hpp"
#include "ops/window.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

Outcome pass_through(const Node& node, Patch& patch) {
  return patch.replace(node.output(), node.input(0));
}

template <class List>
bool all_equal(const List& values, int wanted) {
  return std::ranges::all_of(values, [&](const auto& value) { return value == wanted; });
}

Outcome remove_dropout(const Node& node, Patch& patch) {
  const Value* training = node.input(2);
  if (training && single_number(training) != 0 && single_number(node.input(1)) != 0) {
    return decline("training", "it may run in training mode, where it is random");
  }
  if (node.output(1) && node.output(1)->is_used()) return decline("mask-used", "its mask is read");
  return pass_through(node, patch);
}

Outcome remove_empty_padding(const Node& node, Patch& patch) {
  const auto pad = ops::pad_of(node);
  if (pad && pad->amounts && all_equal(*pad->amounts, 0)) return pass_through(node, patch);
  return decline("pads", "it may add or remove elements");
}

/// For operators that can only keep a shape by doing nothing.
Outcome remove_if_shape_is_kept(const Node& node, Patch& patch) {
  if (same_shape(*node.output(), *node.input(0))) return pass_through(node, patch);
  return decline("other-shape", "it may change the shape");
}

Outcome remove_whole_slice(const Node& node, Patch& patch) {
  const auto slice = ops::slice_of(node);
  if (!slice) return no_match();
  if (std::ranges::any_of(*slice, [](const ops::SlicedAxis& axis) { return axis.step < 1; })) {
    return decline("reverses", "it may go backward");
  }
  return remove_if_shape_is_kept(node, patch);
}

Outcome remove_single_part(const Node& node, Patch& patch) {
  const size_t parts = node.is("Split") ? node.outputs().size() : node.inputs().size();
  return parts == 1 ? pass_through(node, patch) : no_match();
}

Outcome remove_unit_pool(const Node& node, Patch& patch) {
  const auto window = ops::window_of(node);
  if (!window || !window->is_pointwise())
    return decline("has-window", "it combines or skips pixels");
  return node.output(1) ? no_match() : pass_through(node, patch);
}

Outcome remove_unit_resize(const Node& node, Patch& patch) {
  const auto resize = ops::resize_of(node);
  if (!resize || resize->alignment >= ops::Resize::Alignment::TfHalfPixel) return no_match();
  if (node.input(3)) return remove_if_shape_is_kept(node, patch);
  // A scale slightly above 1 keeps the shape and still moves the samples.
  if (resize->scales && all_equal(*resize->scales, 1)) return pass_through(node, patch);
  return decline("scales", "a scale may differ from 1");
}

/// Whether `indices` holds 0, 1, ..., count - 1.
bool counts_up_to(const Value* indices, const Dim& count) {
  if (!indices->shape || product(*indices->shape) != count) return false;
  if (const Node* reshape = produced_by(indices, Trait::Reshapes)) indices = reshape->input(0);
  if (const Node* range = produced_by(indices, "Range")) {
    return single_number(range->input(0)) == 0 && single_number(range->input(2)) == 1;
  }
  const auto values = known_ints(indices);
  int64_t expected = 0;
  return values && std::ranges::all_of(*values, [&](int64_t index) { return index == expected++; });
}

Outcome remove_whole_gather(const Node& node, Patch& patch) {
  const Value* x = node.input(0);
  const auto axis = normalized_axis(node.int_attr("axis", 0), x->rank());
  if (!axis || node.input(1)->rank() != 1) return no_match();
  if (counts_up_to(node.input(1), x->dim(*axis))) return pass_through(node, patch);
  return decline("other-positions", "it may not read every position in order");
}

/// `x[:] = updates`, as PyTorch exports it.
Outcome remove_whole_scatter(const Node& node, Patch& patch) {
  const Value* indices = node.input(1);
  const Value* updates = node.input(2);
  if (node.string_attr("reduction", "none") != "none")
    return decline("combines", "it combines the updates with the data");
  const bool overwrites_all = same_shape(*node.input(0), *updates) && updates->rank() >= 1 &&
                              indices->rank() == 2 && indices->dim(1) == 1 &&
                              counts_up_to(indices, updates->dim(0));
  return overwrites_all ? patch.replace(node.output(), updates) : no_match();
}

Outcome drop_unused_outputs(const Node& node, Patch& patch) {
  size_t count = node.outputs().size();
  while (count > 1 && !(node.output(count - 1) && node.output(count - 1)->is_used())) --count;
  if (node.outputs().size() == 1) return no_match();
  if (count == node.outputs().size()) return decline("all-read", "its last result is read");
  std::vector<size_t> omitted;
  for (size_t index = 0; index < count; ++index) {
    if (!node.output(index)) omitted.push_back(index);
  }
  return patch.replace(
      node, patch.add_node(node.full_op(), inputs_of(node), node.attributes, count, omitted));
}

Outcome drop_zero_bias(const Node& node, Patch& patch) {
  if (uniform_number(node.input(2)) != 0) return no_match();
  if (node.is("Gemm") && node.opset() < 11)
    return decline("bias-required", "Gemm needs a bias before opset 11");
  return patch.replace(node, patch.copy_of(node, {node.input(0), node.input(1)}));
}

bool is_all_zeros(const Value* value) {
  constexpr int kMaxSteps = 8;
  for (int step = 0; step < kMaxSteps && produced_by(value, Trait::MovesData | Trait::Casts);
       ++step)
    value = value->producer()->input(0);
  const Node* fill = produced_by(value, "ConstantOfShape");
  if (!fill) return uniform_number(value) == 0;
  const Tensor* number = fill->attribute<Tensor>("value");
  return !number ||
         (number->size() == 1 && is_plain_number(number->dtype()) && number->double_at(0) == 0);
}

Outcome drop_zero_state(const Node& node, Patch& patch) {
  constexpr size_t kHiddenState = 5, kCellState = 6;
  if (!node.input(kHiddenState) && !node.input(kCellState)) return no_match();
  Inputs inputs = inputs_of(node);
  for (const size_t state : {kHiddenState, kCellState}) {
    if (is_all_zeros(node.input(state))) inputs[state] = nullptr;
  }
  if (inputs == inputs_of(node))
    return decline("not-zero", "the initial state may hold other numbers");
  while (!inputs.back()) inputs.pop_back();
  return patch.replace(node, patch.copy_of(node, inputs));
}

}  // namespace

Rules no_op_rules() {
  const std::string summary =
      "Removes a Pad, Slice, Gather, ScatterND, Tile, Concat, Split, Resize, pool or reduction "
      "that returns its input";
  return {
      {"no-op", summary, op("Pad"), remove_empty_padding, kExact},
      {"no-op", summary, op("Slice"), remove_whole_slice, kExact},
      {"no-op", summary, op("Gather"), remove_whole_gather, kExact},
      {"no-op", summary, op("ScatterND"), remove_whole_scatter, kExact},
      {"no-op", summary, op(operators_with(Trait::KeepsSingles) + "|Tile"), remove_if_shape_is_kept,
       kExact},
      {"no-op", summary, op("Concat|Split|Sum|Mean|Min|Max"), remove_single_part, kExact},
      {"no-op", summary, op("MaxPool|AveragePool"), remove_unit_pool, kExact},
      {"no-op", summary, op("Resize|Upsample"), remove_unit_resize, kExact},
      {"dropout", "Removes a Dropout that is not in training mode", op("Dropout"), remove_dropout,
       kExact},
      {"unused-outputs", "Drops optional outputs that nothing reads",
       op("MaxPool|LayerNormalization|LSTM|GRU|RNN|Unique"), drop_unused_outputs, kExact},
      {"zero-bias", "Drops a bias of zeros from Conv, ConvTranspose and Gemm",
       op("Conv|ConvTranspose|Gemm"), drop_zero_bias, kExact},
      {"zero-state", "Drops an initial state of zeros from LSTM, GRU and RNN",
       op(operators_with(Trait::Recurrent)), drop_zero_state, kExact},
  };
}

}  // namespace onnx_opt
