#pragma once

#include <optional>

#include "ops/product.hpp"
#include "rewrite/patch.hpp"

namespace onnx_opt {

using ops::Product;
using ops::product_of;

/// Whether `value` holds nothing but sums of products' results, however they are scaled and moved.
/// Attention's scores do, relative positions included; a mask does not.
bool is_made_of_products(const Value& value);

/// The permutation that swaps the last two of `rank` axes.
Ints swap_last_two(int64_t rank);

/// Whether a constant or computed `bias` adds one number to each of `width` columns.
bool is_row_vector(const Value& bias, const Dim& width);

}  // namespace onnx_opt
