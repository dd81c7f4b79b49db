#pragma once

#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// A size at which a graph begins to behave otherwise, such as the width of a sliding window.
struct SizeThreshold {
  Dim size;
  int64_t limit = 0;
  /// Whether what matters is being equal to the limit, rather than beyond it.
  bool is_exact = false;
  /// Whether the size itself is compared with the limit.
  bool is_tested = false;
  /// The node that holds it, as in "Greater 'too_far'".
  std::string node;

  bool is_reached_by(int64_t value) const { return is_exact ? value == limit : value > limit + 1; }
};

/// Whether `condition` holds only, or fails only, for sizes well above those of the usual feeds.
/// Needs no shapes.
bool tests_large_size(const Value& condition);

/// The distinct thresholds of `model`, which has its shapes, largest first.
std::vector<SizeThreshold> find_thresholds(const Model& model);

}  // namespace onnx_opt
