#include "verify/branch_trials.hpp"

#include <set>
#include <utility>

#include "feeds/thresholds.hpp"
#include "feeds/workload.hpp"

namespace onnx_opt {
namespace {

/// The usual plans are longer than this.
constexpr int64_t kShortestThreshold = 4;
constexpr size_t kMaxThresholds = 3;

}  // namespace

BranchTrials::BranchTrials(std::shared_ptr<TrialMaker> maker, bool is_costly)
    : maker_(std::move(maker)),
      plans_(kBranchPlans.begin(),
             is_costly ? kBranchPlans.begin() + kEssentialBranchPlans : kBranchPlans.end()),
      looks_for_thresholds_(!is_costly) {}

void BranchTrials::cover_own(std::vector<Trial>& trials, bool sees_branches) {
  for (; !plans_.empty() && maker_->coverage().has_gap_for_short_feeds(); plans_.pop_front()) {
    const size_t gaps = maker_->coverage().gaps();
    std::optional<Trial> trial = maker_->run_later(plans_.front());
    if (!trial) continue;
    if (sees_branches && maker_->coverage().gaps() == gaps) {
      spare_.push_back(std::move(*trial));
    } else {
      trials.push_back(std::move(*trial));
    }
  }
}

std::optional<Trial> BranchTrials::next_for(const BranchCoverage& coverage) {
  if (coverage.gaps() == 0) return std::nullopt;
  if (std::exchange(looks_for_thresholds_, false)) plan_past_thresholds_of(coverage.model());
  std::optional<Trial> trial;
  const auto draw_from = [&](std::deque<FeedPlan>& plans) {
    for (; !trial && !plans.empty(); plans.pop_front()) trial = maker_->run_later(plans.front());
  };
  draw_from(long_plans_);
  if (!trial && coverage.has_gap_for_short_feeds()) {
    if (!spare_.empty()) {
      trial = std::move(spare_.front());
      spare_.pop_front();
    }
    draw_from(plans_);
  }
  maker_->rest();
  return trial;
}

/// A rewriting may choose another form for long inputs, with and without padding.
void BranchTrials::plan_past_thresholds_of(const Model& other) {
  const FeedGenerator& generator = maker_->generator();
  std::set<int64_t> limits;
  for (const SizeThreshold& threshold : find_thresholds(with_shapes(other))) {
    if (threshold.is_tested && threshold.limit >= kShortestThreshold)
      limits.insert(threshold.limit);
  }
  for (const SizeThreshold& own : find_thresholds(generator.model())) limits.erase(own.limit);
  while (limits.size() > kMaxThresholds) limits.erase(--limits.end());
  for (const int64_t limit : limits) {
    const FeedPlan unpadded{{.batch = 1, .length = limit + 3, .cache = 0},
                            {.variant = 1, .has_padding = false}};
    const FeedPlan padded{{.batch = 2, .length = limit + 5, .cache = 3}, {.variant = 0}};
    for (const FeedPlan& plan : {padded, unpadded}) {
      if (generator.work(generator.solver().starting_point(plan.sizes)) > kThresholdWork) continue;
      long_plans_.push_back(plan);
    }
  }
}

}  // namespace onnx_opt
