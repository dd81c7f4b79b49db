#pragma once

#include <unordered_map>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// A quarter of the largest float16, since other inputs will give other values than the samples.
inline constexpr float kWidest = 16376;
/// Below this, float16 starts to lose digits.
inline constexpr float kNarrowest = 0x1p-14F;
/// A finite number of this size may be a fill: one that hides something, and whose value is moot.
inline constexpr float kLeastFill = 1e9F;
/// What a fill becomes. Two of them, and a score, still add up to a finite float16.
inline constexpr float kHalfFill = 30000;

/// How the squares of a value's elements are spread over its last axis.
struct ChannelPower {
  /// Each row adds up to 1, so that a few huge rows do not hide what the others are like.
  std::vector<double> shares;

  /// Of a float32 tensor.
  void include(const Tensor& tensor);
  /// Each channel's root mean square over that of all; empty if only zeros were seen.
  std::vector<double> relative_sizes() const;
};

/// What the finite elements of a float32 value have been seen to be.
struct Range {
  /// In size, fills aside.
  float largest = 0;
  bool has_fill = false;
  /// With their signs, and with 0 between them.
  float lowest = 0;
  float highest = 0;
  bool is_finite = true;
  /// Only of a value that is multiplied by a matrix.
  ChannelPower channels;

  void include(const Tensor& tensor);
};

/// The values that have been computed, at any depth; those of other types have an empty Range.
using Ranges = std::unordered_map<const Value*, Range>;

}  // namespace onnx_opt
