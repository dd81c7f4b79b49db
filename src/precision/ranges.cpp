#include "precision/ranges.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace onnx_opt {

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
