#include "verify/model_run.hpp"

#include "feeds/workload.hpp"
#include "runner/executor_runner.hpp"
#include "verify/draws.hpp"

namespace onnx_opt {

RunnableModel::RunnableModel(const Model& model, const VerifyOptions& options, bool optimizes)
    : model_(model),
      options_(options),
      optimizes_(optimizes),
      seeded_(options.runtime ? with_seeds(model, options.inputs.seed) : std::nullopt) {}

void RunnableModel::load() {
  if (loaded_) return;
  LoadOptions load = load_options(options_);
  load.optimizes = optimizes_;
  load.max_loop_trips = affordable_loop_trips(model_);
  loaded_ = runner_of(options_).load(seeded_ ? *seeded_ : model_, load);
}

RunOutputs RunnableModel::run(const NamedTensors& feeds, RunControl control) {
  // A runtime's generators go on from where the last run left them.
  if (seeded_) unload();
  load();
  if (!control.time_limit) control.time_limit = kLongestRunSeconds;
  return loaded_->run(feeds, control);
}

const Runner& runner_of(const VerifyOptions& options) {
  return options.runtime ? *options.runtime : executor_runner();
}

LoadOptions load_options(const VerifyOptions& options) {
  return {.threads = options.threads,
          .seed = options.inputs.seed,
          .rounds_activations = options.rounds_activations};
}

VerifyOptions without_runtime(VerifyOptions options) {
  options.runtime = nullptr;
  return options;
}

void report_progress(const VerifyOptions& options, std::string_view step) {
  if (options.progress) options.progress(step);
}

}  // namespace onnx_opt
