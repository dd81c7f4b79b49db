#include "verify/trials.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "feeds/feed_generator.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

struct TrialPlan {
  SizeWish sizes;
  ValueStyle values;
};

/// Every model gets the first two. Small floats give an epsilon the chance to matter.
constexpr size_t kEssentialPlans = 2;
constexpr std::array<TrialPlan, 5> kPlans = {{
    {{.batch = 2, .length = 5, .spatial = 3, .cache = 3}, {.variant = 0}},
    {{.batch = 1, .length = 4, .spatial = 2, .cache = 0}, {.variant = 1, .spread = 0.1}},
    {{.batch = 3, .length = 1, .spatial = 4, .cache = 6}, {.variant = 2}},
    {{.batch = 3, .length = 19, .spatial = 7, .cache = 11}, {.variant = 3, .spread = 2}},
    {{.batch = 4, .length = 7, .spatial = 5, .cache = 2}, {.variant = 4, .spread = 0.005}},
}};
constexpr TrialPlan kTypicalPlan = {
    {.batch = 1, .length = 128, .spatial = 64, .step = 0, .cache = 0}, {.has_padding = false}};
constexpr TrialPlan kTimingPlan = {{.batch = 1, .length = 64, .spatial = 8, .step = 0, .cache = 0},
                                   {.has_padding = false}};

/// What to try when the model rejects a plan, for reasons that shape analysis does not see.
struct Fallback {
  Boldness boldness = Boldness::Bold;
  bool single_batch = false;
  bool equal_lengths = false;
  /// If not 0, the lengths are multiples of this.
  int64_t unit = 0;
  bool keeps_cache = false;
};
constexpr std::array<Fallback, 12> kFallbacks = {{
    {},
    {.keeps_cache = true},
    {.boldness = Boldness::Tame},
    {.single_batch = true},
    {.equal_lengths = true},
    {.unit = 8},
    {.single_batch = true, .equal_lengths = true, .unit = 32},
    {.boldness = Boldness::Zeros},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 1},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 64},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 224},
    {.boldness = Boldness::Tame, .single_batch = true, .equal_lengths = true, .unit = 256},
}};
/// Once one trial stands, another is not worth the whole list.
constexpr size_t kLaterAttempts = 4;

// Work is counted in elements read and written, not in seconds, so that every run checks the same.
constexpr double kWorkPerNode = 200;
constexpr double kCheapWork = 3e6;
constexpr double kCostlyWork = 2e7;
constexpr double kMaxFallbackWork = 5e8;
constexpr double kMaxFeedElements = 1 << 28;

TrialPlan adjusted(TrialPlan plan, const Fallback& fallback) {
  SizeWish& sizes = plan.sizes;
  plan.values.boldness = fallback.boldness;
  if (fallback.single_batch) sizes.batch = 1;
  if (fallback.keeps_cache) sizes.cache = std::max<int64_t>(sizes.cache, 2);
  if (fallback.unit > 0) {
    const bool doubles = fallback.unit > 1 && fallback.unit < 64 && plan.values.variant % 2 == 0;
    sizes.length = sizes.spatial = fallback.unit * (doubles ? 2 : 1);
    sizes.step = fallback.unit;
  }
  if (fallback.equal_lengths) {
    sizes.step = 0;
    sizes.spatial = sizes.length;
    sizes.mask_covers_cache = fallback.unit > 0;
  }
  return plan;
}

/// Measures a run as it goes.
class Meter {
 public:
  NodeObserver observer() {
    return [this](const Node& node, std::span<const Tensor> results, double) {
      ++nodes_done_;
      work_ += kWorkPerNode;
      for (const Value* input : node.inputs()) {
        if (input && input->constant) work_ += static_cast<double>(input->constant.size());
      }
      for (const Tensor& result : results) {
        work_ += static_cast<double>(result.size());
        // A Cast rounds the same way in every graph.
        if (is_float(result.dtype()) && !node.is("Cast")) floats_[result.dtype()] += result.size();
      }
      if (node.output() && !results.empty() && results[0].dtype() == DType::Float16) {
        drowns_scores_ |= !is_ordinary(-softmax_offset(*node.output(), results[0]));
      }
    };
  }

  size_t nodes_done() const { return nodes_done_; }
  double work() const { return work_; }
  /// Whether a row of attention scores was all masked in float16, which leaves rounding noise.
  bool drowns_scores() const { return drowns_scores_; }
  DType precision() const {
    const auto most =
        std::ranges::max_element(floats_, {}, [](auto& entry) { return entry.second; });
    return most == floats_.end() ? DType::Undefined : most->first;
  }

 private:
  size_t nodes_done_ = 0;
  double work_ = 0;
  bool drowns_scores_ = false;
  std::map<DType, int64_t> floats_;
};

/// NaN equals NaN whatever led to it, so outputs that hold some show less.
int64_t count_nans(const NamedTensors& outputs) {
  int64_t count = 0;
  for (const auto& [name, tensor] : outputs) {
    if (!is_float(tensor.dtype()) || !is_readable(tensor.dtype())) continue;
    for_each_block(tensor, [&](int64_t, std::span<const double> block) {
      count += std::ranges::count_if(block, [](double number) { return std::isnan(number); });
    });
  }
  return count;
}

class TrialRunner {
 public:
  TrialRunner(const Model& model, const VerifyOptions& options)
      : model_(model),
        options_(options),
        loaded_(runner_of(options).load(model, load_options(options))) {}

  void run_user_feeds() {
    for (const NamedTensors& feeds : options_.inputs.feeds) {
      auto trial = run(conform_feeds(model_, feeds, result_.remarks));
      if (result_.is_unsupported) return;
      if (!trial) fail("the model does not run on the given inputs: {}", result_.problem);
      trial->from_user = true;
      result_.trials.push_back(std::move(*trial));
    }
  }

  /// Runs as many of `plans` as the model's cost allows.
  void run_generated(std::span<const TrialPlan> plans) {
    if (!run_first(plans[0])) {
      if (!result_.trials.empty()) {
        result_.remarks.push_back(
            "Only the given inputs were used, because the model rejects "
            "generated ones: " +
            result_.problem);
      }
      return;
    }
    const bool can_vary = generator_->solver().has_free_axes() || generator_->has_switches();
    size_t count = work_ < kCheapWork ? plans.size() : std::min(plans.size(), kEssentialPlans);
    if ((work_ > kCostlyWork && !can_vary) || model_.graph().inputs().empty()) count = 1;
    for (const TrialPlan& plan : plans.subspan(1, count - 1)) run_plan(plan, kLaterAttempts);
    if (count > 1 && generator_->solver().has_free_axes() && bindings_.size() == 1) {
      result_.remarks.emplace_back("The model ran at only one size of its dynamic axes.");
    }
  }

  Trials finish() && {
    if (!result_.trials.empty()) result_.problem.clear();
    return std::move(result_);
  }

 private:
  bool run_first(const TrialPlan& plan) {
    const bool lacks_rank = std::ranges::any_of(model_.graph().inputs(), [](const Port& input) {
      return !input.axes && !input.default_value;
    });
    for (const int64_t rank : {2, 4, 3, 1, 0}) {
      generator_.emplace(model_, options_.inputs, rank);
      tried_.clear();
      if (run_plan(plan, kFallbacks.size())) return true;
      if (!lacks_rank) break;
    }
    return false;
  }

  /// Starts with the fallback that worked last.
  bool run_plan(const TrialPlan& wished, size_t attempts) {
    for (size_t turn = 0; turn < kFallbacks.size() && attempts > 0; ++turn) {
      if (result_.is_unsupported) return false;
      const size_t index = (fallback_ + turn) % kFallbacks.size();
      const TrialPlan plan = adjusted(wished, kFallbacks[index]);
      const Binding binding = generator_->solver().solve(plan.sizes, previous_);
      if (!tried_.emplace(binding, plan.values.boldness, plan.values.variant).second) continue;
      if (!is_affordable(binding, turn > 0)) continue;
      --attempts;
      if (auto trial = run_binding(binding, plan.values)) {
        if (result_.trials.empty() || result_.trials.back().from_user) fallback_ = index;
        result_.trials.push_back(std::move(*trial));
        bindings_.insert(binding);
        previous_ = binding;
        return true;
      }
    }
    return false;
  }

  bool is_affordable(const Binding& binding, bool is_fallback) {
    const double size = generator_->size(binding);
    if (size > kMaxFeedElements && result_.problem.empty()) {
      result_.problem = text("its inputs would have {:.3g} elements", size);
    }
    const bool grows = is_fallback && size > last_size_;
    return size <= kMaxFeedElements && (!grows || work_ * size / last_size_ <= kMaxFallbackWork);
  }

  /// Retreats to milder values for as long as the outputs hold NaN or noise.
  std::optional<Trial> run_binding(const Binding& binding, ValueStyle style) {
    last_size_ = std::max(generator_->size(binding), 1.0);
    std::optional<Trial> best = generate_and_run(binding, style);
    const auto blind_spots = [&](const Trial& trial) {
      return count_nans(trial.outputs) + (drowned_scores_ ? 1 : 0);
    };
    int64_t spots = best ? blind_spots(*best) : 0;
    for (const Boldness milder : {Boldness::RightPadded, Boldness::Tame}) {
      if (spots == 0 || milder <= style.boldness) continue;
      style.boldness = milder;
      std::optional<Trial> trial = generate_and_run(binding, style);
      const int64_t fewer = trial ? blind_spots(*trial) : spots;
      if (fewer < spots) best = std::move(trial);
      spots = std::min(spots, fewer);
    }
    return best;
  }

  std::optional<Trial> generate_and_run(const Binding& binding, const ValueStyle& style) {
    NamedTensors feeds;
    try {
      feeds = generator_->generate(binding, style);
    } catch (const Error& error) {
      result_.problem = error.what();
      result_.is_unsupported = true;
      return std::nullopt;
    }
    return run(std::move(feeds));
  }

  std::optional<Trial> run(NamedTensors feeds) {
    Trial trial{.sizes = sizes_text(model_, feeds)};
    report_progress(options_, "running the model at " + trial.sizes);
    Meter meter;
    try {
      trial.outputs = loaded_->run(feeds, {.observer = meter.observer()}).tensors;
    } catch (const Error& error) {
      note_failure(error, meter, trial.sizes);
      return std::nullopt;
    }
    work_ = meter.work();
    drowned_scores_ = meter.drowns_scores();
    trial.feeds = std::move(feeds);
    trial.precision = meter.precision();
    return trial;
  }

  /// Keeps the failure that got furthest, which says the most.
  void note_failure(const Error& error, const Meter& meter, const std::string& sizes) {
    work_ = meter.work();
    result_.is_unsupported = dynamic_cast<const Unsupported*>(&error) != nullptr;
    if (!result_.problem.empty() && meter.nodes_done() <= furthest_) return;
    furthest_ = meter.nodes_done();
    result_.failed_node = loaded_->failed_node();
    result_.problem = result_.is_unsupported ? error.what() : text("{} ({})", error.what(), sizes);
  }

  const Model& model_;
  const VerifyOptions& options_;
  std::unique_ptr<LoadedModel> loaded_;
  std::optional<FeedGenerator> generator_;
  Trials result_;
  std::set<std::tuple<Binding, Boldness, int>> tried_;
  std::set<Binding> bindings_;
  Binding previous_;
  size_t fallback_ = 0;
  size_t furthest_ = 0;
  /// Of the latest run.
  double work_ = 0;
  double last_size_ = 1;
  bool drowned_scores_ = false;
};

/// Empty if the executor has all that the model needs, as far as can be told without running it.
Trials find_obstacle(const Model& model) {
  for (const Node* node : model.graph().nodes()) {
    if (can_execute(*node)) continue;
    return {.problem = text("{} '{}' cannot be executed", node->full_op(), node->label()),
            .failed_node = node,
            .is_unsupported = true};
  }
  for (const Port& input : model.graph().inputs()) {
    if (input.dtype != DType::Undefined) continue;
    return {.problem = text("input '{}' is not a tensor", input.name), .is_unsupported = true};
  }
  return {};
}

Trials run_one_plan(const Model& model, const TrialPlan& plan, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model); obstacle.is_unsupported) return obstacle;
  TrialRunner runner(model, options);
  runner.run_generated({&plan, 1});
  return std::move(runner).finish();
}

}  // namespace

Trials run_trials(const Model& model, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model); obstacle.is_unsupported) return obstacle;
  TrialRunner runner(model, options);
  runner.run_user_feeds();
  runner.run_generated(kPlans);
  return std::move(runner).finish();
}

Trials run_first_trial(const Model& model, const VerifyOptions& options) {
  if (Trials obstacle = find_obstacle(model); obstacle.is_unsupported) return obstacle;
  TrialRunner runner(model, options);
  if (options.inputs.feeds.empty()) {
    runner.run_generated(std::span(kPlans).first(1));
  } else {
    runner.run_user_feeds();
  }
  return std::move(runner).finish();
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

Trials run_timing_trial(const Model& model, const VerifyOptions& options) {
  return run_one_plan(model, kTimingPlan, options);
}

const Runner& runner_of(const VerifyOptions& options) {
  return options.runtime ? *options.runtime : executor_runner();
}

LoadOptions load_options(const VerifyOptions& options) {
  return {.threads = options.threads, .seed = options.inputs.seed};
}

NamedTensors run_noting_precision(LoadedModel& model, const NamedTensors& feeds, DType& precision) {
  Meter meter;
  NamedTensors outputs = model.run(feeds, {.observer = meter.observer()}).tensors;
  precision = meter.precision();
  return outputs;
}

void report_progress(const VerifyOptions& options, std::string_view step) {
  if (options.progress) options.progress(step);
}

}  // namespace onnx_opt
