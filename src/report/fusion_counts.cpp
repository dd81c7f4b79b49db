#include "report/fusion_counts.hpp"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <unordered_set>

namespace onnx_opt {
namespace {

/// The mean that a respelled normalization still computes by itself; null for any other rewrite.
const NodeRecord* mean_left_by(const AppliedRewrite& rewrite) {
  const auto mean = std::ranges::find(rewrite.added, "ReduceMean", &NodeRecord::op);
  return rewrite.rule == "rms-norm" && mean != rewrite.added.end() ? &*mean : nullptr;
}

void add_one(FusionCounts::ByKind& counts, const std::string& kind) {
  const auto found = std::ranges::find(counts, kind, &FusionCounts::ByKind::value_type::first);
  ++(found == counts.end() ? counts.emplace_back(kind, 0) : *found).second;
}

}  // namespace

FusionCounts count_fusions(const Journal& journal) {
  auto fusions = std::views::filter(journal.applied, &AppliedRewrite::is_fusion);
  std::unordered_set<std::string_view> absorbed;
  for (const AppliedRewrite& rewrite : fusions) {
    if (mean_left_by(rewrite)) continue;
    for (const NodeRecord& node : rewrite.removed) {
      absorbed.insert(node.outputs.begin(), node.outputs.end());
    }
  }
  FusionCounts counts;
  for (const AppliedRewrite& rewrite : fusions) {
    const NodeRecord* mean = mean_left_by(rewrite);
    const bool is_spelled_out = mean && !absorbed.contains(mean->outputs.front());
    add_one(is_spelled_out ? counts.respelled : counts.fused, rewrite.kind);
  }
  return counts;
}

}  // namespace onnx_opt
