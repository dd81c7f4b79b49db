#pragma once

// What rules of several families take for granted about attention. The report merges equal
// sentences.

#include "rewrite/patch.hpp"

namespace onnx_opt {

inline constexpr const char* kMaskWithinKeys = "attention's mask is no longer than its keys";

/// Adding a score to a float32 below this leaves it as it is, so adding it equals selecting it.
inline constexpr double kAbsorbing = -1e20;

/// A key whose mask lies this far below another key's gets no weight, whatever their scores.
inline double hiding_gap(DType type) { return type == DType::Float16 ? -32768 : kAbsorbing; }

/// For a rewrite that relies on hiding_gap(). Larger float16 scores are 8 or more apart, and their
/// Softmax is noise.
inline void assume_moderate_scores(Patch& patch, DType type) {
  if (type == DType::Float16) patch.assume("float16 attention scores stay below 16000 in size");
}

}  // namespace onnx_opt
