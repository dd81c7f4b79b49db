#pragma once

// An operator, or a use of one, that an older opset lacks, spelled out in other operators.

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// Throws the Error which says that `node` cannot be converted.
[[noreturn]] void refuse_conversion(const Node& node, int64_t target, std::string_view reason);

/// Builds a model that computes what one node does. It is written at opset 18, or the node's if
/// that is later, and the converter takes it further down like any other.
class Spelling {
 public:
  using Values = std::vector<Value*>;

  Spelling(const Node& node, int64_t target);

  const Node& node() const { return node_; }
  int64_t target() const { return target_; }
  /// Stands for an input of the node, with all that is known of it; null if that is omitted.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  const Values& inputs() const { return inputs_; }
  /// The rank of an input. Refuses the conversion if it is unknown.
  int64_t rank(size_t index = 0) const;
  /// The node's attributes but those named.
  Attributes attributes_without(const std::vector<std::string_view>& names) const;

  Value* add(std::string_view op, Values inputs, Attributes attributes = {});
  /// A node with the operator and the outputs of the one that is being spelled.
  Values add_same(Values inputs, Attributes attributes);
  Value* constant(Tensor tensor);
  Value* ints(const Ints& values) { return constant(Tensor::list(values)); }
  Value* integer(int64_t value) { return constant(Tensor::list({value}).reshaped({})); }
  Value* number(DType type, double value) { return constant(Tensor::scalar(type, value)); }
  Value* cast(Value* x, DType type);
  Value* unsqueeze(Value* x, const Ints& axes);
  Value* transpose(Value* x, Ints order);
  Value* concat(Values parts, int64_t axis = 0);
  /// The size of one axis, as a scalar.
  Value* size(Value* x, int64_t axis);
  /// 0, 1, ..., `count` - 1.
  Value* positions(Value* count);

  /// A Loop over vectors while a condition holds, at first `start`. `step` gives the next condition
  /// and then the next state. Returns the last state.
  Values loop(Value* start, const Values& state, const std::function<Values(const Values&)>& step);

  [[noreturn]] void refuse(std::string_view reason) const {
    refuse_conversion(node_, target_, reason);
  }
  /// The model, which returns those of `results` that the node has outputs for.
  Model finish(const Values& results) &&;

 private:
  const Node& node_;
  int64_t target_;
  Model model_;
  /// Where new nodes go: the model's graph, or the body of a loop.
  Graph* graph_ = &model_.graph();
  Values inputs_;
};

/// The node's results, or none if the node needs no spelling out.
using Speller = Spelling::Values(Spelling&);

// attention.cpp
Speller spell_attention, spell_rotary, spell_tensor_scatter;
// norms.cpp
Speller spell_layer_norm, spell_rms_norm, spell_group_norm;
// movement.cpp
Speller spell_trilu, spell_reshape, spell_split, spell_pad_axes, spell_wrapping, spell_batch_first,
    spell_optional;
// numbers.cpp
Speller spell_bitwise, spell_empty_reduction, spell_integer_relu, spell_quantization;
// scatter.cpp
Speller spell_reducing_scatter;
// sampling.cpp
Speller spell_resize_axes, spell_grid_sample, spell_affine_grid, spell_col2im;
// signal.cpp
Speller spell_dft, spell_stft;

/// A model in the form of function_body(), if opset `target` cannot say the node as it stands.
std::optional<Model> spell_out(const Node& node, int64_t target);
/// Likewise, the node computed in a wider type than `narrow`, if one gives the same results.
std::optional<Model> spell_wider(const Node& node, int64_t target, DType narrow);

/// Gives the node's results the types, and the shapes, that follow from its inputs.
void infer_results(const Node& node);

}  // namespace onnx_opt
