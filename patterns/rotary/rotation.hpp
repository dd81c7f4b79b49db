#pragma once

// Recognises the rotation of pairs of features, in each of its spellings.

#include <optional>

#include "shape/view.hpp"

namespace onnx_opt::rotary {

/// Each pair (a, b) of features becomes (a cos - b sin, b cos + a sin).
struct Rotation {
  /// The features, on the last axis. Only the first `width` of them are rotated.
  const Value* source = nullptr;
  Dims dims;
  int64_t width = 0;
  /// Whether a pair is two neighbours, rather than one feature from each half.
  bool interleaved = false;

  const Value* cos = nullptr;
  const Value* sin = nullptr;
  /// Whether the tables hold each pair's angle twice, once for each of its features.
  bool tables_doubled = false;
  /// Whether the tables have a last axis of size 1 after that of the pairs.
  bool tables_stacked = false;
  /// Whether they are one table, with the cosine and then the sine on that last axis.
  bool tables_joined = false;
  bool sin_negated = false;

  /// Holds the rotated features in their order, and then the others if `keeps_rest`.
  const Value* result = nullptr;
  bool keeps_rest = false;
};

/// `x * cos + turned(x) * sin`, where turned(x) holds (-b, a) for each pair.
std::optional<Rotation> rotation_by_sum(const Node& sum);
/// Whether the sum has that form, whichever features turned(x) holds.
bool resembles_rotation(const Node& sum);
/// `Concat(a * cos - b * sin, b * cos + a * sin)`
std::optional<Rotation> rotation_by_parts(const Node& concat);
/// `m[..., 0] * a + m[..., 1] * b`, where m ends in the matrices ((cos, -sin), (sin, cos)).
std::optional<Rotation> rotation_by_matrix(const Node& sum);

}  // namespace onnx_opt::rotary
