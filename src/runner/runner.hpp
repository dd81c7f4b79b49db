#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// What ran a model, as reports name it. The built-in executor has only a name.
struct RuntimeIdentity {
  std::string name;
  std::string release;
  std::string provider;
};

struct LoadOptions {
  /// 0 means one for each core.
  int threads = 0;
  /// For random operators, where the runner can seed them.
  uint64_t seed = 0;
  /// If not the executor's own limit; see SessionOptions.
  std::optional<int64_t> max_loop_trips;
  /// Whether to spend memory on making later runs fast.
  bool is_for_timing = false;
  /// False asks a runtime to leave out its own graph optimizations.
  bool optimizes = true;
  /// Whether the executor refuses tensors of a size that only an unlucky feed asks for.
  bool limits_tensors = true;
  /// See SessionOptions.
  std::function<bool(const Node&)> rounds_activations;
};

struct RunControl {
  /// A runner that can hang gives up after this many seconds, and throws Error.
  std::optional<double> time_limit;
  /// Shown each node of the main graph with its results, but only if Runner::is_observable().
  std::function<void(const Node&, std::span<const Tensor>, double seconds)> observer;
  /// Likewise told which way each If goes, at any depth.
  std::function<void(const Node&, bool is_then)> on_branch;
  /// Told the time of each run of a node that is not the main graph's, if Runner::is_observable().
  std::function<void(const Node&, double seconds)> inner_observer;
};

struct RunOutputs {
  /// The graph's outputs in order. A sequence, a map or an empty optional is there as an int64
  /// scalar that counts its parts, and these follow the last output: "y[0]", "y[1]" and so on for a
  /// sequence; sorted "y.keys" and "y.values" for a map, or for a sequence of maps with a row each.
  NamedTensors tensors;
  /// Of the run itself, without moving feeds and results.
  double seconds = 0;
};

/// The fastest run of one node of the graph that a runtime has made of a model.
struct KernelTime {
  std::string op;
  /// Whether the provider that was asked for left it to the CPU.
  bool falls_back = false;
  double seconds = 0;
};

/// A model that is ready to run.
class LoadedModel {
 public:
  virtual ~LoadedModel() = default;

  /// Throws Error if the model rejects the feeds, crashes or hangs; it can run again afterwards.
  /// Feeds that name no input are ignored.
  virtual RunOutputs run(const NamedTensors& feeds, const RunControl& control = {}) = 0;
  /// The node of the main graph at which the latest run failed, where the runner can tell.
  virtual const Node* failed_node() const { return nullptr; }

  /// The seconds of each of `count` runs, whose results are dropped.
  virtual std::vector<double> time_runs(const NamedTensors& feeds, int64_t count) = 0;
  /// Empty for a runner that is_observable(), whose observer is told the times.
  virtual std::vector<KernelTime> profile(const NamedTensors& /*feeds*/, int64_t /*runs*/) {
    return {};
  }
  virtual int threads() const = 0;
  /// The most memory that it has taken at once, weights included.
  virtual int64_t peak_bytes() = 0;
};

/// Something that runs models: the built-in executor, or the runtime that the user deploys.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual RuntimeIdentity identity() const = 0;
  /// Whether inner results can be seen without making them outputs.
  virtual bool is_observable() const { return false; }
  /// `model` must outlive the result and stay unchanged; its names need not be settled. Throws
  /// Unsupported if the runner lacks an operator or a type, and Error if the model does not load
  /// for another reason. May be called on any thread, and several loaded models may live at once.
  virtual std::unique_ptr<LoadedModel> load(const Model& model,
                                            const LoadOptions& options) const = 0;
};

/// Of the constants that nodes read, and of the inputs' defaults.
int64_t weight_bytes(const Model& model);

}  // namespace onnx_opt
