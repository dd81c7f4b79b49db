#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runner/runner.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

/// The timed runs of one model.
struct RunTimes {
  /// Fastest first. Never empty.
  std::vector<double> seconds;

  double minimum() const { return seconds.front(); }
  double median() const { return quantile(0.5); }
  /// The distance between the quartiles, as a share of the median.
  double spread() const { return (quantile(0.75) - quantile(0.25)) / median(); }
  double quantile(double share) const;
};

struct TimingBudget {
  /// When absent, as many as take `seconds` for each model, and at least five.
  std::optional<int64_t> runs;
  double seconds = 1;
};

/// A model that is loaded for timing, with its feeds.
struct TimedModel {
  /// The feeds are converted to the model's types. Throws Error if it does not load or run.
  TimedModel(const Model& model, const NamedTensors& given, const VerifyOptions& options);

  const Model* model;
  NamedTensors feeds;
  std::unique_ptr<LoadedModel> loaded;
  /// Of a run after the first, which packs weights and allocates.
  double warm_seconds = 0;
};

/// The models take turns, so that a change in the machine's speed falls on all alike.
std::vector<RunTimes> take_turns(std::span<const TimedModel> models, const TimingBudget& budget);

/// A model and its optimized form, timed in one runner.
struct SpeedUp {
  RuntimeIdentity runtime;
  /// See sizes_text().
  std::string sizes;
  int threads = 0;
  RunTimes before;
  RunTimes after;

  /// Of the medians.
  double ratio() const { return before.median() / after.median(); }
  /// Whether the middle halves of the two sets of runs overlap.
  bool is_within_noise() const;
};

/// On typical_feeds(), in about half a second or five runs of each. Throws Error.
SpeedUp measure_speed_up(const Model& before, const Model& after, const VerifyOptions& options);

}  // namespace onnx_opt
