#include "runner/executor_runner.hpp"

#include <chrono>
#include <memory>
#include <unordered_set>
#include <utility>

namespace onnx_opt {
namespace {

/// Generated feeds can ask for absurd sizes, which should fail before they exhaust the machine.
constexpr size_t kMaxCheckedTensorBytes = size_t{4} << 30;

class ExecutorModel final : public LoadedModel {
 public:
  ExecutorModel(const Model& model, const LoadOptions& options)
      : model_(model), session_(model, with_branch_observer(session_options(options))) {}

  RunOutputs run(const NamedTensors& feeds, const RunControl& control) override {
    on_branch_ = control.on_branch;
    const auto start = std::chrono::steady_clock::now();
    NamedTensors tensors = session_.run(feeds, control.observer, control.inner_observer);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return {std::move(tensors), elapsed.count()};
  }

  const Node* failed_node() const override { return session_.next(); }

  std::vector<double> time_runs(const NamedTensors& feeds, int64_t count) override {
    std::vector<double> seconds(count);
    for (double& one : seconds) one = run(feeds, {}).seconds;
    return seconds;
  }

  int threads() const override { return session_.threads(); }
  int64_t peak_bytes() override {
    return weight_bytes(model_) + static_cast<int64_t>(session_.working_bytes());
  }

 private:
  SessionOptions with_branch_observer(SessionOptions options) {
    options.on_branch = [this](const Node& node, bool is_then) {
      if (on_branch_) on_branch_(node, is_then);
    };
    return options;
  }

  const Model& model_;
  decltype(RunControl::on_branch) on_branch_;
  Session session_;
};

class ExecutorRunner final : public Runner {
 public:
  RuntimeIdentity identity() const override { return {.name = "executor"}; }
  bool is_observable() const override { return true; }
  std::unique_ptr<LoadedModel> load(const Model& model, const LoadOptions& options) const override {
    return std::make_unique<ExecutorModel>(model, options);
  }
};

}  // namespace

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

SessionOptions session_options(const LoadOptions& options) {
  SessionOptions session{.threads = options.threads,
                         .seed = options.seed,
                         .keep_weights = options.is_for_timing,
                         .rounds_activations = options.rounds_activations};
  if (options.limits_tensors && !options.is_for_timing)
    session.max_tensor_bytes = kMaxCheckedTensorBytes;
  if (options.max_loop_trips) session.max_loop_trips = *options.max_loop_trips;
  return session;
}

const Runner& executor_runner() {
  static const ExecutorRunner runner;
  return runner;
}

}  // namespace onnx_opt
