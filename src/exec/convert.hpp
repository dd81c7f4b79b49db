#pragma once

#include <limits>
#include <type_traits>

#include "exec/kernel.hpp"
#include "exec/small_floats.hpp"

namespace onnx_opt {

/// As ONNX's Cast; the same tensor if it already has the type. `source` may be unaligned.
Tensor converted(const KernelCall& call, const Tensor& source, DType type, Rounding rounding);

/// static_cast, but defined for every value. ONNX leaves a float outside an integer's range open:
/// here wide integers saturate, narrow ones wrap as they do on x86, and NaN is 0.
template <class To, class From>
To numeric_cast(From value) {
  if constexpr (std::is_integral_v<From> || std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (sizeof(To) < sizeof(int32_t)) {
    return static_cast<To>(numeric_cast<int32_t>(value));
  } else {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value < 0 ? Limits::min() : 0;
  }
}

}  // namespace onnx_opt
