#pragma once

#include "exec/kernels/convolution/window.hpp"

namespace onnx_opt::kernels {

/// The checked operands of Conv or ConvTranspose. Channels are counted per group.
template <class T>
struct Convolution {
  Window window;
  int64_t batch;
  int64_t groups;
  int64_t in_channels;
  int64_t out_channels;
  const T* x;
  /// At any alignment.
  const T* weights;
  /// May be null.
  const T* bias;
  T* y;
  /// Set for whole numbers, whose exact sums are then added to these in place of writing `y`.
  int32_t* sums = nullptr;
};

/// float32 holds a sum of this many products of centered 8-bit codes exactly.
inline constexpr int64_t kExactDepth = 256;
/// sums += terms, wrapping around.
void add_whole_numbers(const float* terms, int32_t* sums, int64_t count);
/// The calling node's convolution of centered 8-bit codes, which are held as float32. The result
/// and the optional bias are int32.
Tensor convolve_codes(const KernelCall& call, const Tensor& x, const Tensor& weights,
                      const Tensor& bias);

/// Whether Winograd's algorithm applies and is the faster one.
bool suits_winograd(const Convolution<float>& convolution);
void convolve_by_winograd(const KernelCall& call, const Convolution<float>& convolution);

}  // namespace onnx_opt::kernels
