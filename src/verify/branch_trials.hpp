#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "verify/trial_maker.hpp"

namespace onnx_opt {

/// Further trials of one model, for as long as it or a rewriting of it has branches that none took.
class BranchTrials {
 public:
  /// `maker` has made the first trials. A costly model gets fewer.
  BranchTrials(std::shared_ptr<TrialMaker> maker, bool is_costly);

  /// Adds those that take the maker's own model down a new branch. A runner that does not tell
  /// which way it went gets them all.
  void cover_own(std::vector<Trial>& trials, bool sees_branches);
  /// For any model that takes the same feeds. Absent when no more are called for, or left.
  std::optional<Trial> next_for(const BranchCoverage& coverage);

 private:
  void plan_past_thresholds_of(const Model& other);

  std::shared_ptr<TrialMaker> maker_;
  std::deque<FeedPlan> plans_;
  /// Made, but of no use for the maker's own model.
  std::deque<Trial> spare_;
  std::deque<FeedPlan> long_plans_;
  bool looks_for_thresholds_;
};

}  // namespace onnx_opt
