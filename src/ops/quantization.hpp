#pragma once

#include "ir/graph.hpp"

namespace onnx_opt::ops {

/// QuantizeLinear or DequantizeLinear: real = (quantized - zero_point) * scale.
struct Quantization {
  const Value* x;
  const Value* scale;
  /// Null for 0.
  const Value* zero_point;
  /// As written. It counts only where the scale has more than one element.
  int64_t axis;
  /// How many positions along `axis` share a scale; 0 for one scale at each position.
  int64_t block_size;
  bool saturates;
  /// The type that the node asks for, if any. Otherwise the result of quantizing has the zero
  /// point's type, or uint8, and that of dequantizing has the scale's.
  DType output_type;
};
Quantization read_quantization(const Node& node);

/// The DequantizeLinear whose result `value` is, or a rearrangement of it. `value` may be null.
const Node* dequantizer_of(const Value* value);
inline bool is_dequantized(const Value* value) { return dequantizer_of(value) != nullptr; }
/// Whether the node quantizes or dequantizes, be it as the first step of Cast-Sub-Mul on a weight.
bool is_quantization(const Node& node);

}  // namespace onnx_opt::ops
