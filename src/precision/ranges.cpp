#include "precision/ranges.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace onnx_opt {

void ChannelPower::include(const Tensor& tensor) {
  if (tensor.dtype() != DType::Float || tensor.rank() == 0 || tensor.size() == 0) return;
  const Tensor aligned = tensor.aligned();
  shares.resize(tensor.dim(-1));
  for (auto rest = aligned.values<float>(); !rest.empty(); rest = rest.subspan(shares.size())) {
    const std::span<const float> row = rest.first(shares.size());
    double total = 0;
    for (const double value : row) total += value * value;
    if (!std::isnormal(total)) continue;
    for (size_t channel = 0; channel < row.size(); ++channel)
      shares[channel] += 1.0 * row[channel] * row[channel] / total;
  }
}

std::vector<double> ChannelPower::relative_sizes() const {
  const double total = std::reduce(shares.begin(), shares.end());
  if (total == 0) return {};
  std::vector<double> sizes = shares;
  for (double& size : sizes) size = std::sqrt(size / total * static_cast<double>(sizes.size()));
  return sizes;
}

void Range::include(const Tensor& tensor) {
  if (tensor.dtype() != DType::Float) return;
  const std::span<const std::byte> bytes = tensor.bytes();
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &bytes[offset], sizeof value);
    if (value >= lowest && value <= highest) continue;
    if (std::abs(value) < kLeastFill) {
      (value < 0 ? lowest : highest) = value;
    } else {
      has_fill |= std::isfinite(value);
      is_finite &= std::isfinite(value);
    }
  }
  largest = std::max(-lowest, highest);
  tensor.release_pages();
}

}  // namespace onnx_opt
