#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "feeds/input_roles.hpp"
#include "ir/tensor.hpp"

namespace onnx_opt {

/// How much generated values may ask of a model. Each step gives up something that can expose a
/// fault, but that some models answer with an error or with NaN.
enum class Boldness {
  /// Both signs, special ids, and masks padded on either side.
  Bold,
  /// No row of a mask begins with padding.
  RightPadded,
  /// Positive floats below 1, integers of 1, no padding.
  Tame,
  /// As Tame, with integers of 0.
  Zeros,
};

struct ValueStyle {
  Boldness boldness = Boldness::Bold;
  /// The trial's number, which varies padding, flags and counts in turn.
  int variant = 0;
  /// The deviation of plain floats, and their mean.
  double spread = 1;
  double mean = 0;
  bool has_padding = true;
  /// Whether a mask of numbers has an element that is neither 0 nor 1.
  bool has_odd_mask = false;

  auto operator<=>(const ValueStyle&) const = default;
};

struct InputRequest {
  DType dtype = DType::Float;
  Ints dims;
  const InputRole* role = nullptr;
  /// The smallest of the role's limits at these sizes.
  std::optional<int64_t> limit;
  /// The input's place among the model's inputs.
  size_t position = 0;
};

/// The same on every platform for the same arguments.
Tensor generate_values(const InputRequest& request, const ValueStyle& style, uint64_t seed);

/// `tensor` with each element moved a little, keeping its sign.
Tensor perturbed(const Tensor& tensor, uint64_t seed);

}  // namespace onnx_opt
