#include "api/bench.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <unordered_set>

#include "api/bench_profile.hpp"
#include "api/files.hpp"
#include "base/error.hpp"
#include "exec/instruction_set.hpp"
#include "exec/session.hpp"
#include "passes/pipeline.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {
namespace {

constexpr double kSecondsPerModel = 1;
constexpr int64_t kFewestRuns = 5;
constexpr int64_t kMostRuns = 2000;
/// Timing each node slows a run a little, so that is done in extra runs: one for this many.
constexpr int64_t kRunsPerProfile = 3;

int64_t weight_bytes(const Model& model) {
  std::unordered_set<const Value*> seen;
  size_t bytes = 0;
  for (const Node* node : all_nodes(model.graph())) {
    for (const Value* input : node->inputs()) {
      if (input && seen.insert(input).second) bytes += input->constant.bytes().size();
    }
  }
  for (const Port& port : model.graph().inputs()) bytes += port.default_value.bytes().size();
  return static_cast<int64_t>(bytes);
}

/// A model in a session of its own, with the times that it has taken.
class TimedModel {
 public:
  TimedModel(const std::string& name, const Model& model, const NamedTensors& feeds,
             const BenchOptions& options)
      : session_(model, {.threads = options.threads, .seed = options.feeds.seed}),
        timing_{.name = name, .weight_bytes = weight_bytes(model)},
        profile_{.model = &model} {
    std::vector<std::string> conversions;
    feeds_ = conform_feeds(model, feeds, conversions);
    // The first run packs the weights.
    session_.run(feeds_);
  }

  void time_whole() {
    const auto start = std::chrono::steady_clock::now();
    session_.run(feeds_);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    timing_.seconds.push_back(elapsed.count());
  }

  void time_nodes() {
    session_.run(feeds_, [this](const Node& node, std::span<const Tensor>, double seconds) {
      double& fastest = profile_.seconds.try_emplace(&node, seconds).first->second;
      fastest = std::min(fastest, seconds);
    });
  }

  int threads() const { return session_.threads(); }
  const Profile& profile() const { return profile_; }

  ModelTiming timing() const {
    ModelTiming timing = timing_;
    std::ranges::sort(timing.seconds);
    timing.working_bytes = static_cast<int64_t>(session_.working_bytes());
    timing.operators = times_by_operator(profile_);
    return timing;
  }

 private:
  Session session_;
  NamedTensors feeds_;
  ModelTiming timing_;
  Profile profile_;
};

/// The models take turns, so that a change in the machine's speed falls on all alike.
void take_turns(std::deque<TimedModel>& models, std::optional<int64_t> runs) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::duration<double>(kSecondsPerModel) * models.size();
  const auto is_due = [&](int64_t run) {
    if (runs) return run < *runs;
    return run < kFewestRuns || (run < kMostRuns && std::chrono::steady_clock::now() < deadline);
  };
  for (int64_t run = 0; run == 0 || is_due(run); ++run) {
    // This comes first, and so completes the warm-up.
    if (run % kRunsPerProfile == 0) std::ranges::for_each(models, &TimedModel::time_nodes);
    std::ranges::for_each(models, &TimedModel::time_whole);
  }
}

/// Puts `name` before the message of an Error that `step` throws.
void in_model(const std::string& name, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
}

}  // namespace

BenchResult bench(const std::string& path_a, const std::string& path_b,
                  const BenchOptions& options) {
  const auto announce = [&](const std::string& step) {
    if (options.progress) options.progress(step);
  };
  check_report_paths(options.reports, {path_a, path_b});
  Model a = load_model(path_a, options.links);
  std::optional<Model> b;
  if (!path_b.empty()) b = load_model(path_b, options.links);
  Journal journal;
  if (!b && options.optimize) {
    announce("optimizing");
    journal = run_pipeline(b.emplace(a.clone()), {});
  }
  const InputOptions inputs = prepare_feeds(options.feeds, {&a, b ? &*b : &a});

  announce("warming up");
  NamedTensors feeds;
  std::deque<TimedModel> models;
  in_model(path_a, [&] {
    feeds = typical_feeds(a, {.inputs = inputs, .threads = options.threads});
    models.emplace_back(path_a, a, feeds, options);
  });
  const std::string name_b = path_b.empty() ? path_a + ", optimized" : path_b;
  if (b) in_model(name_b, [&] { models.emplace_back(name_b, *b, feeds, options); });
  announce("timing");
  take_turns(models, options.runs);

  BenchResult result{.sizes = sizes_text(a, feeds),
                     .instruction_set = std::string(instruction_set_name()),
                     .threads = models.front().threads()};
  for (const TimedModel& model : models) result.models.push_back(model.timing());
  result.fusions = times_by_fusion(models.front().profile(), models.back().profile(), journal);
  write_reports(options.reports,
                [&result](ReportFormat format) { return render_report(result, format); });
  return result;
}

}  // namespace onnx_opt
