#pragma once

#include <optional>
#include <string>

#include "os/scratch.hpp"
#include "runner/onnxruntime/messages.hpp"
#include "runner/onnxruntime/worker.hpp"
#include "runner/runner.hpp"

namespace onnx_opt::ort {

/// The parent's side of a worker that has loaded a model. Errors of the runtime, crashes and hangs
/// all throw Error. A fault of this machine, for which no model is to blame, throws
/// std::system_error.
class WorkerHandle {
 public:
  /// Completes `job` from the model.
  WorkerHandle(Job job, const Model& model, bool profiles);

  const std::string& release() const { return release_; }
  /// True after a crash or a hang.
  bool is_lost() const { return is_lost_; }

  RunOutputs run(const NamedTensors& feeds, std::optional<double> time_limit);
  std::vector<double> time_runs(const NamedTensors& feeds, int64_t count);
  int64_t peak_bytes();
  /// The path of the profile, which lasts as long as this object.
  std::string end_profile();

 private:
  /// Sends a request, and has `read` take the result from the channel.
  template <class Reader, class... Parts>
  auto ask(std::optional<double> time_limit, const Reader& read, const Parts&... request);

  TemporaryFolder folder_;
  Job job_;
  ChildProcess child_;
  std::string release_;
  bool is_lost_ = false;
};

}  // namespace onnx_opt::ort
