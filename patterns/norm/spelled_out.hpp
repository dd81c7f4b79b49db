#pragma once

// Recognises a layer or RMS normalization that is spelled out in elementary operators.

#include <optional>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// The operators that can take the root of a variance. Matching starts there and works outward.
inline constexpr std::string_view kRootOps = "Sqrt|Pow";

/// result = d / sqrt(mean(d * d) + epsilon) * gain * scale + shift, where d is `x`, less its mean
/// if `is_centred`.
struct SpelledNorm {
  /// Before any Cast to a wider type; `result` may have that wider type.
  const Value* x = nullptr;
  bool is_centred = false;
  /// Negative and ascending.
  Ints axes;
  double epsilon = 0;
  /// Differs from 1 when the variance is not a plain mean, such as an unbiased one.
  double gain = 1;
  /// The quotient, before any scale; null if the scale is applied to the divisor instead.
  const Value* quotient = nullptr;
  /// Each may be null. They vary along `axes` only.
  const Value* scale = nullptr;
  const Value* shift = nullptr;
  const Value* result = nullptr;

  bool is_over_last_axes() const { return axes.front() == -std::ssize(axes); }
  /// The sizes of the axes, if they are the last ones and constant.
  std::optional<Ints> sizes() const;
};

std::optional<SpelledNorm> match_norm(const Node& root);
/// The first half of that: what `root` takes the root of, whatever then reads it.
std::optional<SpelledNorm> match_statistic(const Node& root);

/// The norm's scale, gain included, and its shift, each with the norm's sizes(). The shift may be
/// null; the scale is null only if it overflows.
const Value* emit_norm_scale(Patch& patch, const SpelledNorm& norm);
const Value* emit_norm_shift(Patch& patch, const SpelledNorm& norm);

/// Whether `node` looks like the Mul or Add that ends a spelled-out normalization. Runtimes need
/// those nodes to recognise one, so other rules leave them alone.
bool is_affine_step_of_norm(const Node& node);

}  // namespace onnx_opt
