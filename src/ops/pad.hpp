#pragma once

#include <optional>

#include "ops/operands.hpp"

namespace onnx_opt::ops {

struct Pad {
  enum class Mode { Constant, Reflect, Edge, Wrap };

  Mode mode = Mode::Constant;
  /// The axes that the node names: all, by default.
  Ints axes;
  /// What is added before each axis of the input, then after each. Negative amounts crop.
  std::optional<Dims> amounts;
  /// The constant, if it is a known number.
  std::optional<double> fill;

  /// The amounts as a Window lists them, if they are numbers that only add to spatial axes.
  std::optional<Ints> spatial_amounts() const;
};

/// Needs the input's rank and the axes.
Pad read_pad(const Operands& in);
inline std::optional<Pad> pad_of(const Node& node) { return try_reading(read_pad, node); }

}  // namespace onnx_opt::ops
