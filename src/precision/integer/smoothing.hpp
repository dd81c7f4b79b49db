#pragma once

// In a trained network a few channels of the activations are always far larger than the rest. They
// set a row's scale and leave the others few codes, and they magnify the error of their weights.
// Dividing each channel by a factor, and multiplying its weights by the same, changes no product
// and evens both out (SmoothQuant, Xiao et al. 2023).

#include <unordered_map>

#include "precision/integer/layers.hpp"
#include "precision/ranges.hpp"

namespace onnx_opt {

class Smoothing {
 public:
  /// For those products whose inputs are uneven in `ranges`.
  Smoothing(const std::vector<Layer>& layers, const Ranges& ranges);

  /// What to multiply the activations that meet `weight` by; null for nothing. Layers that read the
  /// same activations get the same address.
  const Tensor* factors_for(const Value& weight) const;
  /// The weight for those activations. Its output channels lie along `axis`.
  Tensor smoothed(const Value& weight, int64_t axis) const;

 private:
  std::unordered_map<const Value*, Tensor> of_input_;
  std::unordered_map<const Value*, const Tensor*> of_weight_;
};

}  // namespace onnx_opt
