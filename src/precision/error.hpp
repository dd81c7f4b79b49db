#pragma once

#include <cstdint>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// The length of the change over the length of `expected`, both less their mean along the last
/// axis, so that an offset hides nothing. For other types than floats, the share of elements that
/// changed. Infinite if the shapes differ or a number stops being finite.
double output_error(const Tensor& expected, const Tensor& actual);

/// False if it is empty, or holds no finite number.
bool can_show_error(const Tensor& expected);

/// How many rows, along the last axis, have their largest element at the same place.
int64_t count_same_tops(const Tensor& expected, const Tensor& actual);

}  // namespace onnx_opt
