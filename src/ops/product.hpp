#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt::ops {

/// A matrix product as `scale * a * b + addend_scale * addend`.
struct Product {
  const Node* node;
  const Value* a;
  const Value* b;
  /// Whether the last two axes of the operand are swapped first.
  bool transpose_a = false;
  bool transpose_b = false;
  double scale = 1;
  const Value* addend = nullptr;
  double addend_scale = 1;
  /// Whether, before that, the operand's first axis moves behind its other batch axes.
  bool rotate_a = false;
  bool rotate_b = false;

  /// An operand's shape as the multiplication sees it, given its own.
  Dims seen_a(Dims shape) const;
  Dims seen_b(Dims shape) const;
};

/// Any operator with Trait::Product but Einsum and MatMulNBits. Of a quantized product it gives
/// only `a` and `b`.
Product read_product(const Node& node);
/// A Trait::PlainProduct of matrices, or batches of them, that rotates neither operand and does not
/// scale its addend. `node` may be null.
std::optional<Product> product_of(const Node* node);

}  // namespace onnx_opt::ops
