#pragma once

#include <optional>

#include "ops/operands.hpp"

namespace onnx_opt::ops {

/// How the kernel of a convolution, a pool or MaxUnpool slides over the image. Each list has an
/// entry for every spatial axis, defaults filled in.
struct Window {
  enum class AutoPad { Explicit, Valid, SameUpper, SameLower };

  Dims kernel;
  Ints strides;
  Ints dilations;
  /// Before each axis, then after each. All 0 unless `auto_pad` is Explicit.
  Ints pads;
  AutoPad auto_pad = AutoPad::Explicit;
  int64_t groups = 1;
  /// For pools.
  bool ceil_mode = false;
  bool counts_padding = false;
  /// For ConvTranspose. `output_shape` is empty unless the node gives it.
  Ints output_padding;
  Ints output_shape;

  size_t rank() const { return kernel.size(); }
  int64_t pad_begin(size_t axis) const { return pads[axis]; }
  int64_t pad_end(size_t axis) const { return pads[axis + rank()]; }
  /// The kernel's size with its dilation.
  Dim extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// Whether the padding depends on the image's size.
  bool pads_to_same() const { return auto_pad >= AutoPad::SameUpper; }
  /// Whether it may start elsewhere than at the first pixel, or reach past the last.
  bool is_padded() const;
  bool is_strided() const;
  bool is_dilated() const;
  /// Whether each position covers just the pixel under it.
  bool is_pointwise() const;
};

/// Which input of a convolution holds its weights.
size_t weights_input(const Node& convolution);
/// Needs the `kernel_shape` attribute or the rank of the weights.
Window read_window(const Operands& in);
inline std::optional<Window> window_of(const Node& node) { return try_reading(read_window, node); }

}  // namespace onnx_opt::ops
