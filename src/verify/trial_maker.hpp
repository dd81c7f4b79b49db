#pragma once

#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "feeds/feed_generator.hpp"
#include "feeds/plans.hpp"
#include "verify/branches.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// Turns plans into trials, by looking for feeds that the model accepts.
class TrialMaker {
 public:
  /// `model` must outlive this.
  TrialMaker(const Model& model, VerifyOptions options);

  /// Absent if the model fails, and failure() then says why.
  std::optional<Trial> run(NamedTensors feeds);
  /// Leaves no fallback untried. It must have succeeded before the others below are called.
  std::optional<Trial> run_first(const FeedPlan& plan);
  /// Starts with the fallback that worked for the first.
  std::optional<Trial> run_later(const FeedPlan& plan);
  /// At exactly these sizes.
  std::optional<Trial> run_at(const Binding& binding, ValueStyle style);
  /// What goes wrong with these feeds, if anything. Leaves failure() as it is.
  std::string problem_with(const NamedTensors& feeds);

  /// Of the run that got furthest, which says the most. It has no trials.
  const Trials& failure() const { return failure_; }
  const FeedGenerator& generator() const { return *generator_; }
  const BranchCoverage& coverage() const { return coverage_; }
  const Fallback& fallback() const { return kFallbacks[fallback_]; }
  /// The sizes of the generated trials.
  const std::vector<Binding>& bindings() const { return bindings_; }
  /// Of the latest run; see estimate_work().
  double work() const { return work_; }
  /// Frees the runner's memory until the next run.
  void rest() { runnable_.unload(); }

 private:
  std::optional<Trial> run_plan(const FeedPlan& wished, size_t attempts);
  bool is_affordable(const Binding& binding, bool is_fallback);
  std::optional<Trial> generate_and_run(const Binding& binding, const ValueStyle& style);
  bool load();

  const Model& model_;
  VerifyOptions options_;
  RunnableModel runnable_;
  BranchCoverage coverage_;
  std::optional<FeedGenerator> generator_;
  DType precision_ = DType::Undefined;
  Trials failure_;
  std::set<std::tuple<Binding, ValueStyle>> tried_;
  std::vector<Binding> bindings_;
  size_t fallback_ = 0;
  size_t furthest_ = 0;
  /// Of the latest run.
  double work_ = 0;
  double last_size_ = 1;
  bool drowned_scores_ = false;
};

}  // namespace onnx_opt
