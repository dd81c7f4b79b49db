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
/// Replaces values by what DynamicQuantizeLinear leaves of them.
void round_to_bytes(std::span<float> values);

/// A scale or zero point as float32, with `trailing` axes of size 1 after the one that it varies
/// along. 0 if the input is omitted.
Tensor parameter(const KernelCall& call, size_t index, int64_t trailing = 0);
/// Dequantizes one input by two others, which may vary along its last axis.
Tensor real_values(const KernelCall& call, size_t codes, size_t scale, size_t zero_point);

}  // namespace onnx_opt::kernels
