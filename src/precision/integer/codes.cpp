#include "precision/integer/codes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace onnx_opt {
namespace {

/// Weights lie in their file at any alignment.
float read(const std::byte* weights, int64_t index) {
  float value = 0;
  std::memcpy(&value, weights + index * sizeof value, sizeof value);
  return value;
}

/// To the nearest even, without a call into the maths library.
float rounded(float x) {
  constexpr float kShift = 0x1.8p23F;
  return (x + kShift) - kShift;
}

using Block = std::array<float, kBlockSize>;

struct Grid {
  float scale = 1;
  float zero = 0;

  static Grid spanning(float low, float high) {
    const float scale = std::max((high - low) / 15, std::numeric_limits<float>::min());
    return {scale, rounded(-low / scale)};
  }

  Block codes(const Block& block) const {
    Block result;
    for (int64_t i = 0; i < kBlockSize; ++i) {
      result[i] = std::min(15.0F, std::max(0.0F, rounded(block[i] / scale) + zero));
    }
    return result;
  }
};

/// Tries ranges that clip a little at either end, each with the scale that fits its codes best.
Grid best_grid(const Block& block) {
  constexpr float kShares[][2] = {{1, 1}, {0.9F, 0.9F}, {1, 0.85F}, {0.85F, 1}, {0.8F, 0.8F}};
  const float low = std::min(0.0F, std::ranges::min(block));
  const float high = std::max(0.0F, std::ranges::max(block));
  Grid best;
  float most_explained = 0;
  for (const auto& [below, above] : kShares) {
    const Grid grid = Grid::spanning(low * below, high * above);
    const Block codes = grid.codes(block);
    float agreement = 0;
    float squares = 0;
    for (int64_t i = 0; i < kBlockSize; ++i) {
      agreement += (codes[i] - grid.zero) * block[i];
      squares += (codes[i] - grid.zero) * (codes[i] - grid.zero);
    }
    // By least squares, this much of the block's squared length is not error.
    const float explained = squares > 0 ? agreement * agreement / squares : 0;
    if (explained <= most_explained) continue;
    most_explained = explained;
    best = {agreement / squares, grid.zero};
  }
  return best;
}

/// How many elements one filter has for one input channel; 1 for a weight that is no filter.
int64_t tap_count(const Tensor& weight, int64_t axis) {
  return axis == 0 ? element_count(std::span(weight.dims()).subspan(2)) : 1;
}

/// Moves the codes that were nearest to a tie until the kernel's errors add up to less than half a
/// step. Neighbouring pixels are alike, so it is that sum which reaches the result.
void balance(std::span<int8_t> codes, const std::byte* weights, float scale) {
  const auto excess = [&](size_t tap) { return codes[tap] - read(weights, tap) / scale; };
  float total = 0;
  for (size_t tap = 0; tap < codes.size(); ++tap) total += excess(tap);
  const int sign = total > 0 ? 1 : -1;
  for (auto moves = static_cast<int>(rounded(std::abs(total))); moves > 0; --moves) {
    size_t worst = 0;
    for (size_t tap = 1; tap < codes.size(); ++tap) {
      if (sign * excess(tap) > sign * excess(worst)) worst = tap;
    }
    codes[worst] = static_cast<int8_t>(std::clamp(codes[worst] - sign, -127, 127));
  }
}

}  // namespace

ChannelCodes quantize_channels(const Tensor& weight, int64_t axis, bool multiplied,
                               std::span<const double> least_scales) {
  // Rounding may add up to 1 to each of two neighbours.
  constexpr float kLargestCode = 126;
  // A dead channel needs a scale too.
  constexpr float kLeastShare = 0x1p-12F;
  const int64_t channels = weight.dim(axis);
  const int64_t inner = element_count(std::span(weight.dims()).subspan(axis + 1));
  const int64_t taps = tap_count(weight, axis);
  const std::byte* const weights = weight.bytes().data();
  // Each channel's weights come in the order of a runtime's sum: a filter's, tap after tap.
  const auto for_each_weight = [&](const auto& visit) {
    for (int64_t first = 0; first < weight.size();) {
      for (int64_t channel = 0; channel < channels; ++channel, first += inner) {
        for (int64_t tap = 0; tap < taps; ++tap) {
          for (int64_t i = tap; i < inner; i += taps) visit(channel, first + i);
        }
      }
    }
  };
  ChannelCodes result{Tensor::allocate(DType::Int8, weight.dims()),
                      Tensor::zeros(DType::Float, {channels})};
  const std::span<float> scales = result.scales.mutable_values<float>();
  std::vector<float> previous(channels);
  for_each_weight([&](int64_t channel, int64_t index) {
    const float value = read(weights, index);
    scales[channel] =
        std::max({scales[channel], std::abs(value), std::abs(value + previous[channel])});
    if (multiplied) previous[channel] = value;
  });
  const float largest = std::ranges::max(scales);
  for (float& scale : scales) {
    scale = largest > 0 ? std::max(scale, largest * kLeastShare) / kLargestCode : 1;
  }
  for (size_t channel = 0; channel < least_scales.size(); ++channel)
    scales[channel] = std::max(scales[channel], static_cast<float>(least_scales[channel]));
  const std::span<int8_t> codes = result.codes.mutable_values<int8_t>();
  for_each_weight([&](int64_t channel, int64_t index) {
    codes[index] = static_cast<int8_t>(rounded(read(weights, index) / scales[channel]));
  });
  for (int64_t first = 0; taps > 1 && first < weight.size(); first += taps) {
    balance(codes.subspan(first, taps), weights + first * sizeof(float), scales[first / inner]);
  }
  weight.release_pages();
  return result;
}

BlockCodes quantize_blocks(const Tensor& weight, int64_t axis) {
  const int64_t channels = weight.dim(axis);
  const int64_t depth = weight.dim(1 - axis);
  const int64_t blocks = (depth + kBlockSize - 1) / kBlockSize;
  const int64_t zero_bytes = (blocks + 1) / 2;
  BlockCodes result{Tensor::allocate(DType::UInt8, {channels, blocks, kBlockSize / 2}),
                    Tensor::allocate(DType::Float, {channels * blocks}),
                    Tensor::zeros(DType::UInt8, {channels * zero_bytes})};
  const std::byte* const weights = weight.bytes().data();
  uint8_t* const pairs = result.codes.mutable_values<uint8_t>().data();
  float* const scales = result.scales.mutable_values<float>().data();
  uint8_t* const zeros = result.zeros.mutable_values<uint8_t>().data();
  for (int64_t index = 0; index < blocks; ++index) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      Block block{};
      for (int64_t i = 0, k = index * kBlockSize; i < kBlockSize && k < depth; ++i, ++k) {
        block[i] = read(weights, axis == 0 ? channel * depth + k : k * channels + channel);
      }
      const Grid grid = best_grid(block);
      const Block codes = grid.codes(block);
      const int64_t position = channel * blocks + index;
      for (int64_t i = 0; i < kBlockSize; i += 2) {
        pairs[(position * kBlockSize + i) / 2] = static_cast<uint8_t>(codes[i] + 16 * codes[i + 1]);
      }
      scales[position] = grid.scale;
      zeros[channel * zero_bytes + index / 2] |= static_cast<int>(grid.zero) << (index % 2 * 4);
    }
  }
  weight.release_pages();
  return result;
}

}  // namespace onnx_opt
