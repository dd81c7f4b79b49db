#pragma once

// Reads layers with constant weights, and states changed weights as nodes for folding to compute.

#include <optional>
#include <vector>

#include "rewrite/patch.hpp"

namespace onnx_opt {

using Numbers = std::vector<double>;

/// `x * weight + bias` with a constant floating-point matrix: a MatMul, a MatMul and the Add that
/// alone reads it, or a plain Gemm.
struct Linear {
  const Node* product;
  const Value* x;
  const Value* weight;
  /// Null, or a constant with one element for each output feature.
  const Value* bias = nullptr;
  /// Whether the weight is stored as [outputs, inputs].
  bool is_transposed = false;

  int64_t inputs() const { return weight->constant.dim(is_transposed ? 1 : 0); }
  int64_t outputs() const { return weight->constant.dim(is_transposed ? 0 : 1); }
};

/// In half precision a product of weights is rounded as coarsely as the weights themselves, and
/// may leave the range that the model was scaled for.
inline bool can_multiply_out(const Value& weight) {
  return weight.dtype == DType::Float || weight.dtype == DType::Double;
}

/// The layer whose result is `value`.
std::optional<Linear> linear_behind(const Value& value);
/// The weight as [inputs, outputs].
const Value* emit_weight(Patch& patch, const Linear& linear);
/// `x * weight + bias`; `bias` may be null.
const Value* emit_linear(Patch& patch, const Value* x, const Value* weight, const Value* bias);

/// What a constant holds for each position of `axis` when it is broadcast against `x`; absent if it
/// varies along another axis, widens `x`, or the size of the axis is not known.
std::optional<Numbers> per_channel(const Value& constant, const Value& x, int64_t axis);

/// x * scale + shift, with one number of each for every channel.
struct Affine {
  Numbers scale;
  Numbers shift;

  /// Applies `next` to this one's result.
  void then(const Affine& next);
};
/// What an Add, Sub, Mul or Div with a constant does to the channels along `axis`.
std::optional<Affine> affine_of(const Node& node, int64_t axis);
/// What a BatchNormalization with constant statistics does to them.
std::optional<Affine> batch_norm_affine(const Node& norm);
/// Whether a normalization uses the statistics it is given, and returns none.
bool is_inference_only(const Node& norm);

/// Whether a product with `factor` is never rounded: it is a power of two.
bool scales_exactly(double factor);

/// Null if a number is not finite.
const Value* emit_numbers(Patch& patch, DType type, Ints dims, const Numbers& numbers);
/// A constant under other dims, sharing its bytes.
const Value* emit_reshaped(Patch& patch, const Value* constant, Ints dims);

/// The bytes that the model gains when one reader of `constant` gets a changed copy of it.
int64_t cost_of_copy(const Value& constant);
/// By how much the model grows when the two weights give way to one of `elements`.
int64_t growth_by_merging(const Value& first, const Value& second, int64_t elements);
int64_t byte_size(DType type, int64_t elements);
/// Whether the model may grow by `bytes`, which may be negative.
bool fits(int64_t bytes, const Patch& patch);
/// Declines because new weights would take `bytes` more than the old, which the limit forbids.
Outcome too_large(int64_t bytes);

}  // namespace onnx_opt
