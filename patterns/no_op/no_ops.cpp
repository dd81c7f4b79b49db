// Nodes, inputs and outputs that have no effect.

#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/rules.hpp"

namespace onnx_opt {
namespace {

Outcome pass_through(const Node& node, Patch& patch) {
  return patch.replace(node.output(), node.input(0));
}

bool all_equal(const Ints& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](int64_t value) { return value == wanted; });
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
  const auto pads = ints_operand(node, "pads", 1);
  return pads && all_equal(*pads, 0) ? pass_through(node, patch) : no_match();
}

/// For operators that can only keep a shape by doing nothing.
Outcome remove_if_shape_is_kept(const Node& node, Patch& patch) {
  return same_shape(*node.output(), *node.input(0)) ? pass_through(node, patch) : no_match();
}

Outcome remove_whole_slice(const Node& node, Patch& patch) {
  const auto steps = ints_operand(node, "steps", 4);
  if (!steps || std::ranges::any_of(*steps, [](int64_t step) { return step < 1; })) {
    return no_match();
  }
  return remove_if_shape_is_kept(node, patch);
}

Outcome remove_single_part(const Node& node, Patch& patch) {
  const size_t parts = node.is("Split") ? node.outputs().size() : node.inputs().size();
  return parts == 1 ? pass_through(node, patch) : no_match();
}

Outcome remove_unit_pool(const Node& node, Patch& patch) {
  const bool is_unit = all_equal(node.ints_attr("kernel_shape"), 1) &&
                       all_equal(node.ints_attr("strides"), 1) &&
                       all_equal(node.ints_attr("pads"), 0);
  return is_unit && !node.output(1) ? pass_through(node, patch) : no_match();
}

Outcome remove_unit_resize(const Node& node, Patch& patch) {
  if (node.string_attr("coordinate_transformation_mode", "").starts_with("tf_")) return no_match();
  // A scale slightly above 1 keeps the shape and still moves the samples.
  if (node.input(3)) return remove_if_shape_is_kept(node, patch);
  const Value* scales = node.input(node.is("Resize") && node.opset() >= 11 ? 2 : 1);
  return uniform_number(scales) == 1 ? pass_through(node, patch) : no_match();
}

/// Whether `indices` holds 0, 1, ..., count - 1.
bool counts_up_to(const Value* indices, const Dim& count) {
  if (!indices->shape || product(*indices->shape) != count) return false;
  if (const Node* reshape = produced_by(indices, kReshapeOps)) indices = reshape->input(0);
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
  return counts_up_to(node.input(1), x->dim(*axis)) ? pass_through(node, patch) : no_match();
}

/// `x[:] = updates`, as PyTorch exports it.
Outcome remove_whole_scatter(const Node& node, Patch& patch) {
  const Value* indices = node.input(1);
  const Value* updates = node.input(2);
  const bool overwrites_all = node.string_attr("reduction", "none") == "none" &&
                              same_shape(*node.input(0), *updates) && updates->rank() >= 1 &&
                              indices->rank() == 2 && indices->dim(1) == 1 &&
                              counts_up_to(indices, updates->dim(0));
  return overwrites_all ? patch.replace(node.output(), updates) : no_match();
}

Outcome drop_unused_outputs(const Node& node, Patch& patch) {
  size_t count = node.outputs().size();
  while (count > 1 && !(node.output(count - 1) && node.output(count - 1)->is_used())) --count;
  if (count == node.outputs().size()) return no_match();
  std::vector<size_t> omitted;
  for (size_t index = 0; index < count; ++index) {
    if (!node.output(index)) omitted.push_back(index);
  }
  return patch.replace(
      node, patch.add_node(node.full_op(), inputs_of(node), node.attributes, count, omitted));
}

Outcome drop_zero_bias(const Node& node, Patch& patch) {
  const bool is_required = node.is("Gemm") && node.opset() < 11;
  if (is_required || uniform_number(node.input(2)) != 0) return no_match();
  return patch.replace(node, patch.copy_of(node, {node.input(0), node.input(1)}));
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
      {"no-op", summary,
       op("Tile|ReduceSum|ReduceMean|ReduceProd|ReduceMin|ReduceMax|GlobalAveragePool|"
          "GlobalMaxPool"),
       remove_if_shape_is_kept, kExact},
      {"no-op", summary, op("Concat|Split|Sum|Mean|Min|Max"), remove_single_part, kExact},
      {"no-op", summary, op("MaxPool|AveragePool"), remove_unit_pool, kExact},
      {"no-op", summary, op("Resize|Upsample"), remove_unit_resize, kExact},
      {"dropout", "Removes a Dropout that is not in training mode", op("Dropout"), remove_dropout,
       kExact},
      {"unused-outputs", "Drops optional outputs that nothing reads",
       op("MaxPool|LayerNormalization|LSTM|GRU|RNN|Unique"), drop_unused_outputs, kExact},
      {"zero-bias", "Drops a bias of zeros from Conv, ConvTranspose and Gemm",
       op("Conv|ConvTranspose|Gemm"), drop_zero_bias, kExact},
  };
}

}  // namespace onnx_opt
