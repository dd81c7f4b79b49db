#pragma once

// Gelu, SiLU and HardSwish all have the form x * (a + b * gate(p(x))) for a polynomial p. Exporters
// order and group the factors in many ways, so the nodes around the gate are multiplied out and
// the coefficients compared.

#include <array>
#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// Coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

/// result = plain(x) + gated(x) * gate(argument(x))
struct GatedForm {
  const Value* x;
  Cubic argument;
  Cubic plain;
  Cubic gated;
  const Value* result;
};

/// Each way to read the nodes around `gate` as such a form, those that cover most nodes first.
/// `x` and `result` have the same type and shape, and nothing else reads the nodes after the gate.
std::vector<GatedForm> gated_forms(const Node& gate);

/// Whether the coefficients agree as closely as constants of `type` are written.
bool is_close(double a, double b, DType type);
bool is_close(const Cubic& a, const Cubic& b, DType type);

}  // namespace onnx_opt
