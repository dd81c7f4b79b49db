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
};

/// Whether Winograd's algorithm applies and is the faster one.
bool suits_winograd(const Convolution<float>& convolution);
void convolve_by_winograd(const KernelCall& call, const Convolution<float>& convolution);

}  // namespace onnx_opt::kernels
