#pragma once

// Bounds on what a small file may ask for. Each is well above what real models need.

#include <cstdint>

#include "base/error.hpp"

namespace onnx_opt {

/// Protobuf parsers, and so ONNX Runtime, give up a few levels later.
inline constexpr int kMaxSubgraphDepth = 30;
inline constexpr int kMaxFunctionDepth = 100;
/// What inlining a model's local functions may add to it.
inline constexpr uint64_t kMaxInlinedNodes = 2'000'000;
inline constexpr uint64_t kMaxInlinedBytes = uint64_t{1} << 30;
/// All sparse tensors of a model together, once made dense.
inline constexpr uint64_t kMaxDensifiedBytes = uint64_t{2} << 30;
inline constexpr int kMaxRank = 64;
inline constexpr uint64_t kMaxProtobufBytes = (uint64_t{1} << 31) - 1;

inline void require_subgraph_depth(int depth) {
  if (depth <= kMaxSubgraphDepth) return;
  fail("its subgraphs nest more than {} deep, which is the limit. Flatten its control flow",
       kMaxSubgraphDepth);
}

}  // namespace onnx_opt
