#include "runner/onnxruntime/worker_handle.hpp"

#include <filesystem>
#include <system_error>
#include <utility>

#include "base/error.hpp"
#include "io/model_file.hpp"

namespace onnx_opt::ort {
namespace {

Job completed(Job job, const Model& model, const std::string& folder, bool profiles) {
  job.model_path = folder + "/model.onnx";
  if (profiles) job.profile_prefix = folder + "/profile";
  for (const Port& port : model.graph().inputs()) job.inputs.push_back(port.name);
  for (const Port& port : model.graph().outputs()) job.outputs.push_back(port.name);
  return job;
}

WrittenModel write_copy(const Model& model, const std::string& path) {
  Model copy = model.clone();
  // The runtime's errors and its profile tell nodes apart by name.
  for (Node* node : all_nodes(copy.graph())) node->name = node->label();
  settle_names(copy);
  try {
    return write_model(copy, path, {.is_scratch = true});
  } catch (const Error& error) {
    throw std::system_error(
        std::make_error_code(std::errc::io_error),
        text("the runtime needs a copy of the model in $TMPDIR ({})", error.what()));
  }
}

/// Far more than loading takes. Providers other than the CPU may compile the model.
double load_limit(const Model& model, const StoredSize& size, const Provider& provider) {
  const double seconds = 60 + 0.05 * static_cast<double>(all_nodes(model.graph()).size()) +
                         1e-7 * static_cast<double>(size.bytes);
  return provider.name == kDefaultProvider ? seconds : 20 * seconds;
}

}  // namespace

template <class Reader, class... Parts>
auto WorkerHandle::ask(std::optional<double> time_limit, const Reader& read,
                       const Parts&... request) {
  const Channel& channel = child_.channel();
  try {
    (put(channel, request), ...);
    is_lost_ = time_limit && !channel.stirs_within(*time_limit);
    if (is_lost_) fail("the runtime hangs: it gave no answer in {:.1f} s", *time_limit);
    const auto outcome = take<Outcome>(channel);
    if (outcome == Outcome::Unsupported) throw Unsupported(take<std::string>(channel));
    if (outcome == Outcome::Failed) throw Error(take<std::string>(channel));
    return read(channel);
  } catch (const ChannelClosed&) {
    is_lost_ = true;
    fail("the runtime crashes ({})", child_.cause_of_death());
  }
}

WorkerHandle::WorkerHandle(Job job, const Model& model, bool profiles)
    : job_(completed(std::move(job), model, folder_.path(), profiles)),
      child_(serve, folder_.path()) {
  const WrittenModel written = write_copy(model, job_.model_path);
  release_ = ask(load_limit(model, written.size, *job_.installation.provider), take<std::string>,
                 job_, Request::Load);
  std::error_code still_open;
  std::filesystem::remove(job_.model_path, still_open);
}

RunOutputs WorkerHandle::run(const NamedTensors& feeds, std::optional<double> time_limit) {
  const auto read = [](const Channel& channel) {
    const auto seconds = take<double>(channel);
    return RunOutputs{.tensors = take<NamedTensors>(channel), .seconds = seconds};
  };
  return ask(time_limit, read, Request::Run, feeds);
}

std::vector<double> WorkerHandle::time_runs(const NamedTensors& feeds, int64_t count) {
  return ask(std::nullopt, take<std::vector<double>>, Request::Time, feeds, count);
}

int64_t WorkerHandle::peak_bytes() { return ask(std::nullopt, take<int64_t>, Request::PeakMemory); }

std::string WorkerHandle::end_profile() {
  return ask(std::nullopt, take<std::string>, Request::EndProfile);
}

}  // namespace onnx_opt::ort
