#include "runner/runtime.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.hpp"
#include "os/processors.hpp"
#include "runner/onnxruntime/library_search.hpp"
#include "runner/onnxruntime/profile_file.hpp"
#include "runner/onnxruntime/worker_handle.hpp"

namespace onnx_opt {
namespace ort {
namespace {

constexpr std::string_view kName = "onnxruntime";

/// The runtime does not escape names in its profile, so they are replaced by numbers.
Model with_plain_names(const Model& model) {
  Model copy = model.clone();
  int64_t count = 0;
  for (Node* node : all_nodes(copy.graph())) {
    node->name = text("node{}", ++count);
    for (onnx_opt::Value* output : node->outputs()) {
      if (output) output->name = text("value{}", ++count);
    }
  }
  return copy;
}

class RuntimeModel final : public LoadedModel {
 public:
  RuntimeModel(Job job, const Model& model) : job_(std::move(job)), model_(model) { worker(); }

  RunOutputs run(const NamedTensors& feeds, const RunControl& control) override {
    failed_node_ = nullptr;
    try {
      return worker().run(feeds, control.time_limit);
    } catch (const Error& error) {
      failed_node_ = node_named_in(error.what());
      if (worker_ && worker_->is_lost()) worker_.reset();
      throw;
    }
  }

  std::vector<double> time_runs(const NamedTensors& feeds, int64_t count) override {
    return worker().time_runs(feeds, count);
  }

  /// Profiling slows every run of a session, so it gets one of its own.
  std::vector<KernelTime> profile(const NamedTensors& feeds, int64_t runs) override {
    WorkerHandle profiled(job_, with_plain_names(model_), /*profiles=*/true);
    profiled.time_runs(feeds, runs);
    auto kernels = parse_profile(chars_of(MappedFile::open(profiled.end_profile())->bytes()));
    for (KernelTime& kernel : kernels)
      kernel.falls_back &= job_.installation.provider->name != kDefaultProvider;
    return kernels;
  }

  const Node* failed_node() const override { return failed_node_; }
  int threads() const override { return job_.threads; }
  int64_t peak_bytes() override { return worker().peak_bytes(); }

 private:
  WorkerHandle& worker() {
    if (!worker_ || worker_->is_lost()) worker_.emplace(job_, model_, /*profiles=*/false);
    return *worker_;
  }

  const Node* node_named_in(std::string_view message) const {
    const std::vector<Node*> nodes = model_.graph().nodes();
    const auto found = std::ranges::find_if(nodes, [&](const Node* node) {
      return message.find(text("Name:'{}'", node->label())) != message.npos;
    });
    return found == nodes.end() ? nullptr : *found;
  }

  Job job_;
  const Model& model_;
  std::optional<WorkerHandle> worker_;
  const Node* failed_node_ = nullptr;
};

/// Some providers look for their device only when they are given a model.
Model smallest_model() {
  Model model;
  model.scope().set_opset("", 13);
  Graph& graph = model.graph();
  const std::string result = "y";
  const Node* relu =
      graph.add_node("Relu", {graph.add_input({.name = "x", .dtype = DType::Float})}, {&result, 1});
  graph.add_output({.name = result, .value = relu->output(), .dtype = DType::Float});
  return model;
}

class Runtime final : public Runner {
 public:
  explicit Runtime(const Installation& installation)
      : installation_(installation),
        release_(WorkerHandle({installation}, smallest_model(), /*profiles=*/false).release()) {}

  RuntimeIdentity identity() const override {
    return {std::string(kName), release_, std::string(installation_.provider->name)};
  }

  std::unique_ptr<LoadedModel> load(const Model& model, const LoadOptions& options) const override {
    const int threads = options.threads > 0 ? options.threads : available_cores();
    return std::make_unique<RuntimeModel>(Job{installation_, threads, options.optimizes}, model);
  }

 private:
  Installation installation_;
  std::string release_;
};

const Provider& provider_in(std::string_view runtime) {
  const size_t colon = runtime.find(':');
  if (runtime.substr(0, colon) != kName)
    fail("there is no runtime '{}'. Use {} or {}:PROVIDER", runtime, kName, kName);
  if (colon == runtime.npos) return provider_named(kDefaultProvider);
  if (runtime.find_first_of("0123456789") == colon + 1)
    fail("--runtime takes a provider after the colon. Choose a release with --runtime-library");
  return provider_named(runtime.substr(colon + 1));
}

Installation find_installation(const RuntimeOptions& options) {
  Installation installation{.provider = &provider_in(options.name)};
  // The loader would look for a bare name on its own path.
  for (const std::string& path : options.op_libraries) {
    if (!path_exists(path)) fail("the library of operators {} does not exist", path);
    installation.op_libraries.push_back(std::filesystem::absolute(path).string());
  }
  if (options.library.empty()) {
    installation.library = library_of_python();
  } else if (path_exists(options.library)) {
    installation.library = std::filesystem::absolute(options.library).string();
  } else {
    fail(
        "{} does not exist. Name a {}, or run 'pip install onnxruntime' and leave "
        "out --runtime-library",
        options.library, runtime_file_names().back());
  }
  return installation;
}

}  // namespace
}  // namespace ort

void serve_runtime_if_child(std::span<const std::string> arguments) {
  work_if_child(ort::serve, arguments);
}

std::unique_ptr<Runner> open_runtime(const RuntimeOptions& options) {
  if (options.name.empty()) {
    if (options.library.empty() && options.op_libraries.empty()) return nullptr;
    fail("--runtime-library and --runtime-op-library need --runtime {}", ort::kName);
  }
  const ort::Installation installation = ort::find_installation(options);
  try {
    return std::make_unique<ort::Runtime>(installation);
  } catch (const Error& error) {
    const std::string& library = installation.library;
    fail("cannot use {}: {}", library.empty() ? "ONNX Runtime" : library, error.what());
  }
}

}  // namespace onnx_opt
