#pragma once

// Sums the times of nodes by operator and by fusion.

#include <span>
#include <unordered_map>
#include <vector>

#include "ir/model.hpp"
#include "report/bench_result.hpp"
#include "rewrite/journal.hpp"

namespace onnx_opt {

struct Profile {
  const Model* model = nullptr;
  /// Each node's time in the run in which that was least. An If or a Loop includes what it holds.
  std::unordered_map<const Node*, double> seconds;
};

/// Slowest first. An If or a Loop gets only the time that the nodes inside it leave.
std::vector<OperatorTime> times_by_operator(const Profile& profile);
std::vector<OperatorTime> times_by_operator(std::span<const KernelTime> kernels);

/// A fusion is charged, in each model, with the nodes that lead to its results from the nearest
/// results that both models have. A node is charged once, so a fusion that a later one swallowed
/// counts as part of that.
std::vector<FusionTime> times_by_fusion(const Profile& before, const Profile& after,
                                        const Journal& journal);

}  // namespace onnx_opt
