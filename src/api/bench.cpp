#include "api/bench.hpp"

#include <algorithm>
#include <array>

#include "api/bench_profile.hpp"
#include "api/files.hpp"
#include "base/error.hpp"
#include "exec/instruction_set.hpp"
#include "passes/pipeline.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {
namespace {

/// Timing each node slows a run a little, so that is done in extra runs: one for this many.
constexpr int64_t kRunsPerProfile = 3;
/// A runtime keeps a record of each node's every run.
constexpr int64_t kMostRuntimeProfiles = 20;

Profile observe(const TimedModel& timed, int64_t runs) {
  Profile profile{.model = timed.model};
  const std::vector<Node*> nodes = all_nodes(timed.model->graph());
  for (int64_t run = 0; run < runs; ++run) {
    std::unordered_map<const Node*, double> totals;
    const auto add = [&](const Node& node, double seconds) { totals[&node] += seconds; };
    const auto add_outer = [&](const Node& node, auto /*results*/, double seconds) {
      add(node, seconds);
    };
    timed.loaded->run(timed.feeds, {.observer = add_outer, .inner_observer = add});
    // The nodes of operators' function bodies are not among these.
    for (const Node* node : nodes) {
      if (!totals.contains(node)) continue;
      double& fastest = profile.seconds.try_emplace(node, totals[node]).first->second;
      fastest = std::min(fastest, totals[node]);
    }
  }
  return profile;
}

void add_executor_profiles(BenchResult& result, std::span<const TimedModel> timed, int64_t runs,
                           const Journal& journal) {
  std::vector<Profile> profiles;
  for (size_t index = 0; index < timed.size(); ++index)
    result.models[index].operators =
        times_by_operator(profiles.emplace_back(observe(timed[index], runs)));
  result.fusions = times_by_fusion(profiles.front(), profiles.back(), journal);
}

void add_runtime_profiles(BenchResult& result, std::span<const TimedModel> timed, int64_t runs) {
  for (size_t index = 0; index < timed.size(); ++index) {
    // The first run is a cold one.
    std::vector<KernelTime> kernels =
        timed[index].loaded->profile(timed[index].feeds, std::min(runs, kMostRuntimeProfiles) + 1);
    for (KernelTime& kernel : kernels) {
      if (kernel.falls_back) kernel.op += " (on the CPU)";
    }
    result.models[index].operators = times_by_operator(kernels);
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
  const std::unique_ptr<Runner> runtime = open_runtime(options.runtime);
  Model a = load_runnable(path_a, options.links);
  std::optional<Model> b;
  if (!path_b.empty()) b = load_runnable(path_b, options.links);
  Journal journal;
  if (!b && options.optimize) {
    announce("optimizing");
    journal = run_pipeline(b.emplace(a.clone()), {.target = options.target});
  }
  const InputOptions inputs = prepare_feeds(options.feeds, {&a, b ? &*b : &a});

  const VerifyOptions settings{
      .inputs = inputs, .runtime = runtime.get(), .threads = options.threads};
  const std::vector<const Model*> models =
      b ? std::vector<const Model*>{&a, &*b} : std::vector<const Model*>{&a};
  const std::array names{path_a, path_b.empty() ? path_a + ", optimized" : path_b};

  announce("warming up");
  NamedTensors feeds;
  in_model(path_a, [&] { feeds = typical_feeds(a, settings); });
  std::vector<TimedModel> timed;
  for (size_t index = 0; index < models.size(); ++index)
    in_model(names[index], [&] { timed.emplace_back(*models[index], feeds, settings); });
  announce("timing");
  const std::vector<RunTimes> times = take_turns(timed, {.runs = options.runs});

  BenchResult result{.sizes = sizes_text(a, feeds), .threads = timed.front().loaded->threads()};
  for (size_t index = 0; index < models.size(); ++index) {
    result.models.push_back({.name = names[index],
                             .runs = times[index],
                             .weight_bytes = weight_bytes(*models[index]),
                             .peak_bytes = timed[index].loaded->peak_bytes()});
  }
  announce("timing the operators");
  const int64_t profiles = std::ssize(times.front().seconds) / kRunsPerProfile + 1;
  if (runtime) {
    result.runtime = runtime->identity();
    add_runtime_profiles(result, timed, profiles);
  } else {
    result.instruction_set = instruction_set_name();
    add_executor_profiles(result, timed, profiles, journal);
  }
  write_reports(options.reports,
                [&result](ReportFormat format) { return render_report(result, format); });
  return result;
}

}  // namespace onnx_opt
