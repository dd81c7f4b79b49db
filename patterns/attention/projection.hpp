#pragma once

// The linear maps that make queries, keys and values: separate, packed or interleaved.

#include <array>

#include "patterns/attention/description.hpp"

namespace onnx_opt::attention {

/// An operand as `scale * (rows * weight + bias)`, restricted to `columns`.
struct Projection {
  /// [batch, length, features]; its scale is the operand's.
  View rows;
  const Value* weight = nullptr;
  bool weight_transposed = false;
  /// May be null.
  const Value* bias = nullptr;
  /// Head after head.
  Ints columns;
  int64_t width = 0;
  /// What the emitted weight and bias are multiplied by.
  double factor = 1;

  bool takes_all_columns() const;
};
using Projections = std::array<Projection, 3>;

/// The projections of queries, keys and values, if the block alone reads what they compute.
/// Otherwise taking them into the fused operator would compute them twice.
std::optional<Projections> find_projections(const Attention& a, const Operand& key,
                                            const Operand& value);

/// [features, all the columns of `parts`]
const Value* emit_weight(Patch& patch, std::span<const Projection> parts);
/// Zeros stand in for a missing bias.
const Value* emit_projection_bias(Patch& patch, std::span<const Projection> parts);

}  // namespace onnx_opt::attention
