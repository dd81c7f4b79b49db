#include "api/tune.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "api/spelling.hpp"
#include "base/error.hpp"
#include "feeds/inputs.hpp"
#include "profile/timing.hpp"

namespace onnx_opt {
namespace {

/// Two loadings of one model differ by about this much, however steady their runs are.
constexpr double kSmallestGain = 1.03;
constexpr TimingBudget kBudget{.seconds = 0.25};

bool have_same_nodes(const Model& a, const Model& b) {
  return std::ranges::equal(all_nodes(a.graph()), all_nodes(b.graph()), [](Node* x, Node* y) {
    return x->op == y->op && x->inputs().size() == y->inputs().size() &&
           (!x->subgraphs().empty() || x->attributes == y->attributes);
  });
}

class Tuner {
 public:
  Tuner(const Model& input, PipelineOptions& options, const VerifyOptions& timing,
        const std::function<bool(const RewrittenModel&)>& is_acceptable)
      : input_(input),
        options_(options),
        timing_(timing),
        is_acceptable_(is_acceptable),
        feeds_(typical_feeds(input, timing)),
        best_(rewritten(options)),
        tuning_{.sizes = sizes_text(input, feeds_)} {
    timed_.emplace_back(best_->model, feeds_, timing_);
  }

  Tuning run(std::span<const std::string> preferences) && {
    for (const std::string& name : preferences) {
      PipelineOptions changed = options_;
      const bool prefers = !options_.target.prefers(name);
      changed.target = options_.target.preferring(name, prefers);
      try_out(text("--{} {}", prefers ? "prefer" : "avoid", name), changed);
    }
    for (const std::string& rule : optional_rules(options_)) {
      if (std::ranges::count(best_->journal.applied, rule, &AppliedRewrite::rule) == 0) continue;
      PipelineOptions changed = options_;
      changed.skip.push_back(rule);
      try_out("--skip " + rule, changed);
    }
    return std::move(tuning_);
  }

 private:
  std::unique_ptr<RewrittenModel> rewritten(const PipelineOptions& options) const {
    Model model = input_.clone();
    Journal journal = run_pipeline(model, options);
    return std::make_unique<RewrittenModel>(std::move(model), std::move(journal));
  }

  void try_out(const std::string& flags, const PipelineOptions& changed) {
    if (timing_.progress) timing_.progress("trying " + flags);
    std::unique_ptr<RewrittenModel> other = rewritten(changed);
    // A target that keeps the opset does so for engines that are not being timed.
    if (other->model.opset() > std::max(best_->model.opset(), input_.opset()) ||
        have_same_nodes(other->model, best_->model) || !is_acceptable_(*other)) {
      return;
    }
    TuningTrial& trial = tuning_.trials.emplace_back(TuningTrial{.flags = flags});
    try {
      timed_.emplace_back(other->model, feeds_, timing_);
      compare(trial);
      // Among many alternatives one may win by chance, so a winner has to do it twice.
      if (trial.is_chosen) compare(trial);
    } catch (const Error& error) {
      trial = {.flags = flags, .problem = error.what()};
    }
    if (trial.is_chosen) std::swap(timed_.front(), timed_.back());
    if (timed_.size() > 1) timed_.pop_back();
    if (!trial.is_chosen) return;
    best_ = std::move(other);
    options_ = changed;
  }

  void compare(TuningTrial& trial) const {
    std::vector<RunTimes> times = take_turns(timed_, kBudget);
    const SpeedUp gain{.before = std::move(times[0]), .after = std::move(times[1])};
    trial.best_seconds = gain.before.median();
    trial.seconds = gain.after.median();
    trial.is_within_noise =
        gain.is_within_noise() || std::max(gain.ratio(), 1 / gain.ratio()) < kSmallestGain;
    trial.is_chosen = !trial.is_within_noise && gain.ratio() > 1;
  }

  const Model& input_;
  PipelineOptions& options_;
  const VerifyOptions& timing_;
  const std::function<bool(const RewrittenModel&)>& is_acceptable_;
  NamedTensors feeds_;
  std::unique_ptr<RewrittenModel> best_;
  Tuning tuning_;
  /// The best model, and its rival while there is one.
  std::vector<TimedModel> timed_;
};

}  // namespace

Target with_preferences(Target target, std::span<const std::string> prefer,
                        std::span<const std::string> avoid) {
  const std::vector<std::string> known = preference_names();
  for (const bool answer : {true, false}) {
    for (const std::string& name : answer ? prefer : avoid) {
      if (std::ranges::count(known, name) == 0)
        fail("there is no preference '{}'. {}", name, name_advice(name, known));
      if (answer && std::ranges::count(avoid, name) > 0)
        fail("'{}' is given to both --prefer and --avoid", name);
      target = target.preferring(name, answer);
    }
  }
  return target;
}

std::vector<std::string> open_preferences(std::span<const std::string> prefer,
                                          std::span<const std::string> avoid) {
  std::vector<std::string> names = preference_names();
  std::erase_if(names, [&](const std::string& name) {
    return std::ranges::count(prefer, name) + std::ranges::count(avoid, name) > 0;
  });
  return names;
}

Tuning tune(const Model& input, PipelineOptions& options, std::span<const std::string> preferences,
            const VerifyOptions& timing,
            const std::function<bool(const RewrittenModel&)>& is_acceptable) {
  return Tuner(input, options, timing, is_acceptable).run(preferences);
}

}  // namespace onnx_opt
