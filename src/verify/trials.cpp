#include "verify/trials.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "exec/session.hpp"
#include "feeds/thresholds.hpp"
#include "feeds/workload.hpp"
#include "verify/branch_trials.hpp"
#include "verify/pinned_axes.hpp"
#include "verify/trial_maker.hpp"

namespace onnx_opt {
namespace {

constexpr double kEverydayWork = 5e8;
constexpr size_t kMaxThresholdTrials = 4;
constexpr size_t kMaxThresholds = 16;

/// Empty if the executor has all that the model needs, as far as can be told without running it.
Trials find_obstacle(const Model& model, const VerifyOptions& options) {
  for (const Node* node : model.graph().nodes()) {
    if (options.runtime || can_execute(*node)) continue;
    return {.problem = text("{} '{}' cannot be executed", node->full_op(), node->label()),
            .failed_node = node,
            .is_unsupported = true};
  }
  for (const Port& input : model.graph().inputs()) {
    if (input.dtype != DType::Undefined || !options.inputs.feeds.empty()) continue;
    return {.problem = text("input '{}' is not a tensor", input.name), .is_unsupported = true};
  }
  return {};
}

/// Sizes that grow one kind of axis to about the threshold, or to the multiples that strides may
/// call for.
std::vector<SizeWish> wishes_near(const SizeThreshold& threshold) {
  const int64_t size = threshold.limit + (threshold.is_exact ? 0 : 3);
  std::vector<SizeWish> wishes;
  for (const int64_t factor : {1, 2, 4, 8, 16, 32}) {
    const int64_t grown = size * factor;
    wishes.push_back({.batch = 1, .length = grown, .step = 0, .cache = 0});
    wishes.push_back({.batch = 1, .length = 3, .cache = grown});
    wishes.push_back({.batch = 1, .length = 3, .spatial = grown, .step = 0});
  }
  if (threshold.is_tested) wishes.push_back({.batch = size, .length = 3});
  return wishes;
}

/// Decides which trials a model gets.
class Schedule {
 public:
  Schedule(const Model& model, const VerifyOptions& options)
      : model_(model), options_(options), maker_(std::make_shared<TrialMaker>(model, options)) {}

  void run_user_feeds() {
    for (const NamedTensors& feeds : options_.inputs.feeds) {
      auto trial = maker_->run(conform_feeds(model_, feeds, result_.remarks));
      // A runtime may fail on feeds that are right, which the executor will then tell.
      if (maker_->failure().is_unsupported || (!trial && options_.runtime)) {
        result_.trials.clear();
        is_over_ = true;
        return;
      }
      if (!trial) fail("the model does not run on the given inputs: {}", maker_->failure().problem);
      trial->from_user = true;
      result_.trials.push_back(std::move(*trial));
    }
  }

  bool run_first(const FeedPlan& plan) {
    if (is_over_) return false;
    if (keep(maker_->run_first(plan))) return true;
    if (!result_.trials.empty()) {
      result_.remarks.push_back(
          "Only the given inputs were used, because the model rejects generated ones: " +
          maker_->failure().problem);
    }
    return false;
  }

  /// If the model has an If, runs the plan once more with its flags the other way.
  void run_both_ways(FeedPlan plan) {
    if (!run_first(plan) || maker_->coverage().gaps() == 0) return;
    ++plan.values.variant;
    plan.sizes.cache = 0;
    keep(maker_->run_later(plan));
  }

  /// Shortens the plan's axes while they make the work explode, as attention over pixels does.
  FeedPlan within_reason(FeedPlan plan) const {
    const FeedGenerator& generator = maker_->generator();
    const auto work_at = [&](const SizeWish& wish) {
      return generator.work(generator.solver().solve(wish, {}));
    };
    const double limit = kEverydayWork + 4 * work_at(kPlans[1].sizes);
    SizeWish& sizes = plan.sizes;
    while (sizes.length > 1 && work_at(sizes) > limit) {
      sizes.length /= 2;
      sizes.spatial = std::max<int64_t>(sizes.spatial / 2, 1);
    }
    return plan;
  }

  /// Runs as many plans as the model's cost allows.
  void run_all() {
    if (!run_first(kPlans[0]) || model_.graph().inputs().empty()) return;
    work_ = maker_->work();
    const FeedGenerator& generator = maker_->generator();
    // The first plan has a batch of several rows, and one row alone would show little more.
    const bool can_vary = generator.solver().varies_more_than_batch() || generator.has_switches();
    size_t count = work_ < kCheapWork ? kPlans.size() : kEssentialPlans;
    if (work_ > kCostlyWork && !can_vary) count = 1;
    for (const FeedPlan& plan : std::span(kPlans).subspan(1, count - 1)) {
      keep(maker_->run_later(plan));
    }
    if (generator.has_numeric_mask()) keep(maker_->run_later(kOddMaskPlan));
    pass_thresholds();
    result_.branch_trials = std::make_shared<BranchTrials>(maker_, work_ > kCostlyWork);
    result_.branch_trials->cover_own(result_.trials, runner_of(options_).is_observable());
    // A batch that was given one size only, and took it, is not worth a run at twice the cost.
    const bool batch_is_untried = count == 1 && generator.solver().has_free_axes();
    result_.pinned_axes = find_pinned_axes(
        model_, result_.trials, options_.inputs, [&](const NamedTensors& feeds, int64_t size) {
          return batch_is_untried && size == kPlans[0].sizes.batch ? ""
                                                                   : maker_->problem_with(feeds);
        });
  }

  Trials finish() && {
    if (result_.trials.empty()) return maker_->failure();
    maker_->rest();
    return std::move(result_);
  }

 private:
  bool keep(std::optional<Trial> trial) {
    if (trial) result_.trials.push_back(std::move(*trial));
    return trial.has_value();
  }

  void pass_thresholds() {
    std::vector<SizeThreshold> thresholds = find_thresholds(maker_->generator().model());
    std::erase_if(thresholds, [this](const SizeThreshold& one) { return is_settled(one); });
    if (thresholds.size() > kMaxThresholds) thresholds.resize(kMaxThresholds);
    size_t runs = 0;
    std::optional<std::string> remark;
    for (const SizeThreshold& threshold : thresholds) {
      if (is_settled(threshold)) continue;
      bool is_too_costly = false;
      const auto binding = sizes_that_reach(threshold, is_too_costly);
      if (binding && ++runs <= kMaxThresholdTrials) {
        keep(maker_->run_at(*binding, {.boldness = maker_->fallback().boldness}));
      } else if (is_too_costly && !remark) {
        remark = text("No input reached the size of {} that {} holds, which would cost too much.",
                      threshold.limit, threshold.node);
      }
    }
    if (remark) result_.remarks.push_back(std::move(*remark));
  }

  /// Whether a trial has reached it, or the sizes of the inputs do not decide it.
  bool is_settled(const SizeThreshold& threshold) const {
    return std::ranges::any_of(maker_->bindings(), [&](const Binding& binding) {
      const auto size = maker_->generator().solver().size_of(threshold.size, binding);
      return !size || threshold.is_reached_by(*size);
    });
  }

  std::optional<Binding> sizes_that_reach(const SizeThreshold& threshold,
                                          bool& is_too_costly) const {
    const FeedGenerator& generator = maker_->generator();
    for (const SizeWish& wish : wishes_near(threshold)) {
      const auto reaches = [&](const Binding& binding) {
        const auto size = generator.solver().size_of(threshold.size, binding);
        return size && threshold.is_reached_by(*size);
      };
      if (!reaches(generator.solver().starting_point(wish))) continue;
      Binding binding = generator.solver().solve(wish, {});
      if (!reaches(binding)) continue;
      if (generator.work(binding) <= kThresholdWork + work_) return binding;
      is_too_costly = true;
    }
    return std::nullopt;
  }

  const Model& model_;
  const VerifyOptions& options_;
  std::shared_ptr<TrialMaker> maker_;
  Trials result_;
  bool is_over_ = false;
  /// Of the first generated trial.
  double work_ = 0;
};

Trials run_one_plan(const Model& model, const FeedPlan& plan, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model, options); obstacle.is_unsupported) return obstacle;
  Schedule schedule(model, options);
  schedule.run_first(schedule.within_reason(plan));
  return std::move(schedule).finish();
}

}  // namespace

bool Trials::extend(const BranchCoverage& coverage) {
  std::optional<Trial> next = branch_trials ? branch_trials->next_for(coverage) : std::nullopt;
  if (next) trials.push_back(std::move(*next));
  return next.has_value();
}

Trials run_trials(const Model& model, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model, options); obstacle.is_unsupported) return obstacle;
  Schedule schedule(model, options);
  schedule.run_user_feeds();
  schedule.run_all();
  return std::move(schedule).finish();
}

Trials run_first_trials(const Model& model, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model, options); obstacle.is_unsupported) return obstacle;
  Schedule schedule(model, options);
  schedule.run_user_feeds();
  if (options.inputs.feeds.empty()) schedule.run_both_ways(kPlans[0]);
  return std::move(schedule).finish();
}

Trials run_timing_trials(const Model& model, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model, options); obstacle.is_unsupported) return obstacle;
  Schedule schedule(model, options);
  schedule.run_both_ways(schedule.within_reason(kTimingPlan));
  return std::move(schedule).finish();
}

NamedTensors typical_feeds(const Model& model, const VerifyOptions& options) {
  if (!options.inputs.feeds.empty()) {
    std::vector<std::string> remarks;
    return conform_feeds(model, options.inputs.feeds.front(), remarks);
  }
  Trials result = run_one_plan(model, kTypicalPlan, options);
  if (!result.trials.empty()) return std::move(result.trials.front().feeds);
  if (result.is_unsupported) fail<Unsupported>("{}", result.problem);
  fail("the model rejects generated inputs: {}; give it some with --inputs", result.problem);
}

}  // namespace onnx_opt
