#pragma once

// Reads a node as arithmetic on one tensor with constants.

#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt {

/// The operands of `x + c`, `c + x`, `x - c`, `x * c`, `c * x` or `x / c` with a constant `c`.
struct ConstantOperation {
  const Value* x;
  const Value* constant;
};
std::optional<ConstantOperation> constant_operation(const Node& node);

/// The interval to which a floating-point Clip, Relu, Min or Max limits `x`. Either end may be
/// infinite.
struct Clamp {
  const Value* x;
  double low;
  double high;
};
std::optional<Clamp> clamp_of(const Node& node);

}  // namespace onnx_opt
