#pragma once

#include <cstdint>
#include <string_view>

namespace onnx_opt {

/// By how much an output may be larger than its input.
struct GrowthLimit {
  /// Of the input's size.
  double share = 0.1;
  int64_t bytes = 16384;

  int64_t allowance(uint64_t input_bytes) const;
};

/// Reads "25%", "64MB", "1.5GiB", a number of bytes, or "unlimited". Throws Error.
GrowthLimit parse_growth_limit(std::string_view source);

}  // namespace onnx_opt
