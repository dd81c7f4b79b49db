#pragma once

#include <optional>
#include <string>

#include "diff/diff.hpp"

namespace onnx_opt {

/// What can be said of a tensor's ordinary elements without regard to their order.
struct ContentSummary {
  double root_mean_square = 0;
  double mean_magnitude = 0;
  double lowest = 0;
  double highest = 0;
  /// The share of elements that are not ordinary.
  double extraordinary = 0;

  /// One number that is close for close contents.
  double key() const {
    return root_mean_square + mean_magnitude + highest - lowest + extraordinary;
  }
  double scale() const;
  bool resembles(const ContentSummary& other, const Tolerance& tolerance) const;
  /// Four letters, of which rounding seldom changes more than one.
  std::string fingerprint() const;
};

ContentSummary summarize(const Tensor& tensor);

/// Whether a few elements of two tensors of one size agree, place for place.
bool samples_agree(const Tensor& a, const Tensor& b, double allowed_error);

/// Compares the elements of two tensors of one size, whatever their order.
Comparison compare_unordered(const Tensor& expected, const Tensor& actual,
                             const Tolerance& tolerance);

}  // namespace onnx_opt
