#pragma once

#include "exec/kernel.hpp"
#include "exec/small_floats.hpp"

namespace onnx_opt::kernels {

/// round(x / scale) + zero_point, saturated to `type`. All three are float32, and the last two
/// broadcast to `x`.
Tensor quantized(const KernelCall& call, const Tensor& x, const Tensor& scale,
                 const Tensor& zero_point, DType type, Rounding rounding = {});
/// (x - zero_point) * scale, of float32 tensors as above.
Tensor dequantized(const KernelCall& call, const Tensor& x, const Tensor& scale,
                   const Tensor& zero_point);

}  // namespace onnx_opt::kernels
