#pragma once

#include <optional>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// MatMul, Gemm or FusedMatMul as `scale * a * b + addend`.
struct Product {
  const Node* node;
  const Value* a;
  const Value* b;
  /// Whether the last two axes of the operand are swapped first.
  bool transpose_a = false;
  bool transpose_b = false;
  double scale = 1;
  const Value* addend = nullptr;
};

/// Absent for other nodes, for operands of unknown rank or rank 1, and for Gemm with a beta.
std::optional<Product> product_of(const Node* node);

/// Whether `value` holds nothing but sums of products' results, however they are scaled and moved.
/// Attention's scores do, relative positions included; a mask does not.
bool is_made_of_products(const Value& value);

/// The permutation that swaps the last two of `rank` axes.
Ints swap_last_two(int64_t rank);

/// Whether a constant or computed `bias` adds one number to each of `width` columns.
bool is_row_vector(const Value& bias, const Dim& width);

}  // namespace onnx_opt
