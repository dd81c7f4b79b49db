#pragma once

// Rounds float32 weights to integer codes.

#include <span>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// weight = codes * scale, with a scale for each position along one axis.
struct ChannelCodes {
  /// int8, in the shape of the weight.
  Tensor codes;
  Tensor scales;
};
/// Without VNNI, x86 adds two neighbouring products of an unsigned and a signed byte in 16 bits,
/// saturating. If the codes are `multiplied` so, no two neighbours add up to more than 128, and the
/// result is the same on every processor. `least_scales` is empty, or has one for each channel.
ChannelCodes quantize_channels(const Tensor& weight, int64_t axis, bool multiplied,
                               std::span<const double> least_scales);

inline constexpr int64_t kBlockSize = 32;

/// weight = (code - zero) * scale, with a scale and a zero for each block of a channel's weights.
/// Codes and zeros are 4-bit numbers, two to a byte, and each channel starts a new byte.
struct BlockCodes {
  /// [channels, blocks, kBlockSize / 2]
  Tensor codes;
  /// [channels * blocks]
  Tensor scales;
  /// [channels * ceil(blocks / 2)]
  Tensor zeros;
};
/// Of a matrix whose channels lie along `axis`. Each block gets the range with the least error.
BlockCodes quantize_blocks(const Tensor& weight, int64_t axis);

}  // namespace onnx_opt
