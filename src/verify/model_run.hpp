#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runner/runner.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

/// A runtime is taken to hang after this many seconds, where nothing says how long to expect.
inline constexpr double kLongestRunSeconds = 120;

/// A model in the runner that the options name, loaded when it is first needed. Every run of it
/// draws the same random numbers.
class RunnableModel {
 public:
  /// Both must outlive this. See LoadOptions for `optimizes`.
  RunnableModel(const Model& model, const VerifyOptions& options, bool optimizes = true);
  RunnableModel(const RunnableModel&) = delete;
  RunnableModel& operator=(const RunnableModel&) = delete;

  void load();
  void unload() { loaded_.reset(); }
  RunOutputs run(const NamedTensors& feeds, RunControl control = {});
  const Node* failed_node() const { return loaded_ ? loaded_->failed_node() : nullptr; }

 private:
  const Model& model_;
  const VerifyOptions& options_;
  bool optimizes_;
  std::optional<Model> seeded_;
  std::unique_ptr<LoadedModel> loaded_;
};

const Runner& runner_of(const VerifyOptions& options);
/// For models that run a few times and should stay small.
LoadOptions load_options(const VerifyOptions& options);
/// The same options for the built-in executor.
VerifyOptions without_runtime(VerifyOptions options);

void report_progress(const VerifyOptions& options, std::string_view step);

}  // namespace onnx_opt
