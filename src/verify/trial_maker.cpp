#include "verify/trial_maker.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "feeds/workload.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

/// Once one trial stands, another is not worth the whole list of fallbacks.
constexpr size_t kLaterAttempts = 4;
constexpr double kMaxFallbackWork = 5e8;
constexpr double kMaxFeedElements = 1 << 28;

/// Measures a run as it goes, where the runner shows it. That also counts what shapes do not tell.
struct Meter {
  void observe(const Node& node, std::span<const Tensor> results, double /*seconds*/) {
    ++nodes_done;
    work += kWorkPerNode;
    for (const Tensor& result : results) work += static_cast<double>(result.size());
    if (node.output() && !results.empty() && results[0].dtype() == DType::Float16) {
      drowns_scores |= !is_ordinary(-softmax_offset(*node.output(), results[0]));
    }
  }

  size_t nodes_done = 0;
  double work = 0;
  /// Whether a row of attention scores was all masked in float16, which leaves rounding noise.
  bool drowns_scores = false;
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

}  // namespace

TrialMaker::TrialMaker(const Model& model, VerifyOptions options)
    : model_(model), options_(std::move(options)), runnable_(model, options_), coverage_(model) {
  generator_.emplace(model_, options_.inputs, /*assumed_rank=*/2);
  precision_ = working_precision(generator_->model());
}

std::optional<Trial> TrialMaker::run_first(const FeedPlan& plan) {
  const bool lacks_rank = std::ranges::any_of(model_.graph().inputs(), [](const Port& input) {
    return !input.axes && !input.default_value;
  });
  std::optional<Trial> trial = run_plan(plan, kFallbacks.size());
  for (const int64_t rank : {4, 3, 1, 0}) {
    if (trial || !lacks_rank) break;
    generator_.emplace(model_, options_.inputs, rank);
    tried_.clear();
    trial = run_plan(plan, kFallbacks.size());
  }
  return trial;
}

std::optional<Trial> TrialMaker::run_later(const FeedPlan& plan) {
  return run_plan(plan, kLaterAttempts);
}

std::optional<Trial> TrialMaker::run_plan(const FeedPlan& wished, size_t attempts) {
  const bool is_first = bindings_.empty();
  for (size_t turn = 0; turn < kFallbacks.size() && attempts > 0; ++turn) {
    const size_t index = (fallback_ + turn) % kFallbacks.size();
    FeedPlan plan = adjusted(wished, kFallbacks[index]);
    bool has_run = false;
    // Flags are true in even variants, but only a run shows which way that sends an If.
    for (const int guess : {0, 1}) {
      if (failure_.is_unsupported) return std::nullopt;
      if (guess == 1 && !generator_->solver().depends_on_branch()) break;
      plan.sizes.takes_else = (plan.values.variant + guess) % 2 == 1;
      const Binding binding =
          generator_->solver().solve(plan.sizes, is_first ? Binding() : bindings_.back());
      if (!tried_.emplace(binding, plan.values).second) continue;
      if (!is_affordable(binding, turn > 0)) continue;
      has_run = true;
      if (auto trial = run_at(binding, plan.values)) {
        if (is_first) fallback_ = index;
        return trial;
      }
    }
    if (has_run) --attempts;
  }
  return std::nullopt;
}

bool TrialMaker::is_affordable(const Binding& binding, bool is_fallback) {
  const double size = generator_->size(binding);
  if (size > kMaxFeedElements && failure_.problem.empty()) {
    failure_.problem = text("its inputs would have {:.3g} elements", size);
  }
  const bool grows = is_fallback && size > last_size_;
  return size <= kMaxFeedElements &&
         (!grows || generator_->work(binding) <= std::max(kMaxFallbackWork, 2 * work_));
}

/// Retreats to milder values for as long as the outputs hold NaN or noise.
std::optional<Trial> TrialMaker::run_at(const Binding& binding, ValueStyle style) {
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
  work_ = std::max(work_, generator_->work(binding));
  if (best) bindings_.push_back(binding);
  return best;
}

std::optional<Trial> TrialMaker::generate_and_run(const Binding& binding, const ValueStyle& style) {
  NamedTensors feeds;
  try {
    feeds = generator_->generate(binding, style);
  } catch (const Error& error) {
    failure_ = {.problem = error.what(), .is_unsupported = true};
    return std::nullopt;
  }
  return run(std::move(feeds));
}

bool TrialMaker::load() {
  try {
    runnable_.load();
  } catch (const Error& error) {
    failure_ = {.problem = error.what(), .is_unsupported = true};
  }
  return !failure_.is_unsupported;
}

std::optional<Trial> TrialMaker::run(NamedTensors feeds) {
  if (!load()) return std::nullopt;
  std::string sizes = sizes_text(model_, feeds);
  report_progress(options_, "running the model at " + sizes);
  Meter meter;
  // Only a run that ends shows what its branches compute.
  std::vector<std::pair<const Node*, bool>> branches;
  const auto started = std::chrono::steady_clock::now();
  try {
    RunOutputs outputs = runnable_.run(feeds, {.observer = std::bind_front(&Meter::observe, &meter),
                                               .on_branch = [&](const Node& node, bool way) {
                                                 branches.emplace_back(&node, way);
                                               }});
    for (const auto& [node, way] : branches) coverage_.note(*node, way);
    work_ = meter.work;
    drowned_scores_ = meter.drowns_scores;
    return Trial{std::move(feeds),    std::move(outputs.tensors),
                 std::move(sizes),
                 /*from_user=*/false, precision_,
                 outputs.seconds};
  } catch (const Error& error) {
    work_ = meter.work;
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
    const bool is_final = dynamic_cast<const Unsupported*>(&error) != nullptr ||
                          (options_.runtime && elapsed.count() >= kLongestRunSeconds);
    if (is_final || failure_.problem.empty() || meter.nodes_done > furthest_) {
      furthest_ = meter.nodes_done;
      failure_ = {.problem = is_final ? error.what() : text("{} ({})", error.what(), sizes),
                  .failed_node = runnable_.failed_node(),
                  .is_unsupported = is_final};
    }
    return std::nullopt;
  }
}

std::string TrialMaker::problem_with(const NamedTensors& feeds) {
  try {
    runnable_.run(feeds);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace onnx_opt
