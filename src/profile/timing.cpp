#include "profile/timing.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <utility>

#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kFewestRuns = 5;
constexpr int64_t kMostRuns = 2000;

/// A short run that follows another process's finds the caches cold, so those come several at once.
int64_t runs_per_turn(std::span<const TimedModel> models) {
  constexpr double kTurnSeconds = 0.005;
  constexpr double kMostRunsPerTurn = 20;
  double slowest = kTurnSeconds / kMostRunsPerTurn;
  for (const TimedModel& model : models) slowest = std::max(slowest, model.warm_seconds);
  return std::max<int64_t>(std::llround(kTurnSeconds / slowest), 1);
}

}  // namespace

double RunTimes::quantile(double share) const {
  const double position = share * static_cast<double>(seconds.size() - 1);
  const double below = std::floor(position);
  return std::lerp(seconds[static_cast<size_t>(below)],
                   seconds[static_cast<size_t>(std::ceil(position))], position - below);
}

TimedModel::TimedModel(const Model& model, const NamedTensors& given, const VerifyOptions& options)
    : model(&model) {
  std::vector<std::string> conversions;
  feeds = conform_feeds(model, given, conversions);
  LoadOptions for_timing = load_options(options);
  for_timing.is_for_timing = true;
  loaded = runner_of(options).load(model, for_timing);
  warm_seconds = loaded->time_runs(feeds, 2).back();
}

std::vector<RunTimes> take_turns(std::span<const TimedModel> models, const TimingBudget& budget) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::duration<double>(budget.seconds) * models.size();
  const int64_t most = std::max<int64_t>(budget.runs.value_or(kMostRuns), 1);
  const int64_t fewest = budget.runs ? most : kFewestRuns;
  const int64_t per_turn = runs_per_turn(models);

  std::vector<RunTimes> times(models.size());
  for (int64_t done = 0; done < most; done += per_turn) {
    if (done >= fewest && std::chrono::steady_clock::now() >= deadline) break;
    for (size_t index = 0; index < models.size(); ++index) {
      const TimedModel& model = models[index];
      const std::vector<double> turn =
          model.loaded->time_runs(model.feeds, std::min(per_turn, most - done));
      times[index].seconds.insert(times[index].seconds.end(), turn.begin(), turn.end());
    }
  }
  for (RunTimes& one : times) std::ranges::sort(one.seconds);
  return times;
}

bool SpeedUp::is_within_noise() const {
  return before.quantile(0.25) <= after.quantile(0.75) &&
         after.quantile(0.25) <= before.quantile(0.75);
}

SpeedUp measure_speed_up(const Model& before, const Model& after, const VerifyOptions& options) {
  const NamedTensors feeds = typical_feeds(before, options);
  const std::array models{TimedModel(before, feeds, options), TimedModel(after, feeds, options)};
  std::vector<RunTimes> times = take_turns(models, {.seconds = 0.25});
  return {.runtime = runner_of(options).identity(),
          .sizes = sizes_text(before, feeds),
          .threads = models[0].loaded->threads(),
          .before = std::move(times[0]),
          .after = std::move(times[1])};
}

}  // namespace onnx_opt
