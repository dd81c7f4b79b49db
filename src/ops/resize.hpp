#pragma once

#include <optional>
#include <vector>

#include "ops/operands.hpp"

namespace onnx_opt::ops {

/// Resize or Upsample, at any opset.
struct Resize {
  enum class Mode { Nearest, Linear, Cubic };
  enum class Alignment {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    AlignCorners,
    Asymmetric,
    TfHalfPixel,
    TfCropAndResize
  };
  /// Before opset 11 it goes ByDirection: enlarging rounds down and shrinking rounds up.
  enum class Nearest { RoundPreferFloor, RoundPreferCeil, Floor, Ceil, ByDirection };
  enum class AspectPolicy { Stretch, NotLarger, NotSmaller };

  Mode mode = Mode::Nearest;
  Alignment alignment = Alignment::Asymmetric;
  Nearest nearest = Nearest::ByDirection;
  AspectPolicy aspect_policy = AspectPolicy::Stretch;
  float cubic_coefficient = 0;
  float extrapolation_value = 0;
  bool exclude_outside = false;
  bool antialias = false;

  Ints axes;
  /// One entry for each of `axes`. Empty if the node has none, and absent if they are unknown.
  std::optional<std::vector<double>> scales;
  std::optional<Dims> sizes;
  /// The starts and then the ends. Read only for TfCropAndResize.
  std::optional<std::vector<double>> roi;
};

/// Needs the input's rank.
Resize read_resize(const Operands& in);
inline std::optional<Resize> resize_of(const Node& node) { return try_reading(read_resize, node); }

}  // namespace onnx_opt::ops
