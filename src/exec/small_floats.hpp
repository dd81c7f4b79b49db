#pragma once

// The floating-point types of 8 bits and fewer.

#include <array>
#include <cstdint>

#include "ir/dtype.hpp"

namespace onnx_opt {

/// What becomes of a number that a small float cannot hold: the attributes of ONNX's Cast.
struct Rounding {
  enum class Direction { Up, Down, Nearest };

  /// Whether a number out of range becomes the largest finite one, not infinity or NaN.
  bool saturate = true;
  /// For float8e8m0 only; the others round to the nearest even.
  Direction direction = Direction::Up;
};

/// The number that each code stands for.
std::array<float, 256> small_float_values(DType type);
uint8_t small_float_code(DType type, double value, Rounding rounding);

}  // namespace onnx_opt
