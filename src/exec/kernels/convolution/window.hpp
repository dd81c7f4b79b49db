#pragma once

#include <vector>

#include "exec/kernels/vectors.hpp"

namespace onnx_opt::kernels {

/// A kernel that slides over an image of any rank. Along each axis, tap t of position p covers
/// pixel p * stride + t * dilation - pad_begin. Convolution and pooling have one result for each
/// position; ConvTranspose has one input for each, and its result is the image.
struct Window {
  Ints image;
  Ints positions;
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads_begin;
  Ints pads_end;
  int64_t groups = 1;
  bool counts_padding = false;

  /// From the attributes of Conv or of a pooling operator.
  static Window sliding(const KernelCall& call, Ints image);
  /// From the attributes of ConvTranspose.
  static Window transposed(const KernelCall& call, Ints positions);

  int64_t pixel_count() const { return element_count(image); }
  int64_t position_count() const { return element_count(positions); }
  int64_t tap_count() const { return element_count(kernel); }
  /// How far apart the pixels of a run are.
  int64_t pixel_step() const { return strides.back(); }

  /// Where the taps of `count` positions from `first` fall inside the image. For any one position,
  /// its taps come in order.
  std::vector<TapRun> runs(int64_t first, int64_t count) const;
};

/// The axes of an image tensor after batch and channel. Throws Error if there are none.
Ints spatial_dims(const Tensor& tensor, std::string_view what);
/// {batch, channels, spatial...}
Ints image_dims(int64_t batch, int64_t channels, const Ints& spatial);

/// Reduces each channel on its own over a window: pooling and depthwise convolution.
template <class T>
struct ChannelReduction {
  TapReduction reduction;
  int64_t batch;
  int64_t channels;
  const T* x;
  T* y;
  /// For a weighted sum: [channels][taps] at any alignment, and perhaps a bias for each channel.
  const T* weights = nullptr;
  const T* bias = nullptr;
};

template <class T>
void reduce_channels(const KernelCall& call, const Window& window, const ChannelReduction<T>& job);

}  // namespace onnx_opt::kernels
