#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "rewrite/journal.hpp"

namespace onnx_opt {

/// By kind, in order of first appearance.
struct FusionCounts {
  using ByKind = std::vector<std::pair<std::string, int64_t>>;
  /// Those that are an operator in the output, or a part of one.
  ByKind fused;
  /// Those that are still spelled out, in the way that the runtime fuses on loading.
  ByKind respelled;
};

FusionCounts count_fusions(const Journal& journal);

}  // namespace onnx_opt
