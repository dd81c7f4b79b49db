#include "runner/onnxruntime/worker.hpp"

#include <chrono>
#include <optional>
#include <utility>

#include "base/error.hpp"
#include "os/resources.hpp"
#include "runner/onnxruntime/library_search.hpp"
#include "runner/onnxruntime/messages.hpp"
#include "runner/onnxruntime/values.hpp"

namespace onnx_opt::ort {
namespace {

constexpr int kLogOnlyFatalErrors = 4;
constexpr int kNoOptimizations = 0;
constexpr int kAllOptimizations = 99;

SharedLibrary library_on_loader_path() {
  std::string cause;
  for (const std::string& name : runtime_file_names()) {
    try {
      return SharedLibrary(name);
    } catch (const Error& error) {
      if (cause.empty()) cause = error.what();
    }
  }
  fail(
      "it is neither in the active Python environment nor on the loader's path ({}). Run 'pip "
      "install onnxruntime', or name a {} with --runtime-library",
      cause, runtime_file_names().back());
}

Api load_api(const std::string& path) {
  return Api(path.empty() ? library_on_loader_path() : SharedLibrary(path));
}

Options* session_options(const Api& api, const Job& job) {
  auto* options = api.get<Options*>(kCreateSessionOptions);
  api.call(kSetIntraOpNumThreads, options, job.threads);
  api.call(kSetSessionGraphOptimizationLevel, options,
           job.optimizes ? kAllOptimizations : kNoOptimizations);
  // Threads that went on spinning after a run would slow the model whose turn is next.
  api.call(kAddSessionConfigEntry, options, "session.force_spinning_stop", "1");
  if (!job.profile_prefix.empty())
    api.call(kEnableProfiling, options, Path(job.profile_prefix).c_str());
  for (const std::string& library : job.installation.op_libraries)
    api.call(kRegisterCustomOpsLibraryV2, options, Path(library).c_str());
  use_provider(api, options, *job.installation.provider);
  return options;
}

struct BoundFeeds {
  std::vector<const char*> names;
  std::vector<const Value*> values;
  std::vector<Owned<Value>> owned;
};

struct Results {
  std::vector<Owned<Value>> values;
  double seconds = 0;
};

/// What lasts as long as the process is never released, since the process is killed.
class LoadedSession {
 public:
  explicit LoadedSession(const Job& job) : job_(job), api_(load_api(job.installation.library)) {
    const auto* environment = api_.get<Environment*>(kCreateEnv, kLogOnlyFatalErrors, "onnx-opt");
    api_.call(kDisableTelemetryEvents, environment);
    const Options* options = session_options(api_, job);
    bytes_before_ = peak_resident_bytes();
    session_ =
        api_.get<Session*>(kCreateSession, environment, Path(job.model_path).c_str(), options);
  }

  const std::string& release() const { return api_.release(); }
  int64_t peak_bytes() const { return peak_resident_bytes() - bytes_before_; }

  BoundFeeds bind(const NamedTensors& feeds) const {
    BoundFeeds bound;
    for (const std::string& input : job_.inputs) {
      Owned<Value> value = input_value(api_, input, feeds);
      if (!value) continue;
      bound.names.push_back(input.c_str());
      bound.values.push_back(bound.owned.emplace_back(std::move(value)).get());
    }
    return bound;
  }

  Results run(const BoundFeeds& feeds) const {
    const std::vector<const char*> names = c_strings(job_.outputs);
    std::vector<Value*> outputs(names.size());
    const auto start = std::chrono::steady_clock::now();
    api_.call(kRun, session_, nullptr, feeds.names.data(), feeds.values.data(), feeds.names.size(),
              names.data(), names.size(), outputs.data());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    Results results{.seconds = elapsed.count()};
    for (Value* output : outputs) results.values.push_back(api_.own(output));
    return results;
  }

  NamedTensors tensors_of(const Results& results) const {
    return output_tensors(api_, job_.outputs, results.values);
  }

  std::string end_profile() const {
    return api_.get<char*>(kSessionEndProfiling, session_, api_.allocator());
  }

 private:
  const Job& job_;
  Api api_;
  int64_t bytes_before_ = 0;
  Session* session_ = nullptr;
};

template <class... Parts>
void reply(const Channel& channel, Outcome outcome, const Parts&... parts) {
  put(channel, outcome);
  (put(channel, parts), ...);
}

void answer(Request request, const LoadedSession& session, const Channel& channel) {
  switch (request) {
    case Request::Load:
      return reply(channel, Outcome::Done, session.release());
    case Request::Run: {
      const Results results = session.run(session.bind(take<NamedTensors>(channel)));
      return reply(channel, Outcome::Done, results.seconds, session.tensors_of(results));
    }
    case Request::Time: {
      auto feeds = take<NamedTensors>(channel);
      std::vector<double> seconds(take<int64_t>(channel));
      const BoundFeeds bound = session.bind(std::exchange(feeds, {}));
      for (double& one : seconds) one = session.run(bound).seconds;
      return reply(channel, Outcome::Done, seconds);
    }
    case Request::PeakMemory:
      return reply(channel, Outcome::Done, session.peak_bytes());
    case Request::EndProfile:
      return reply(channel, Outcome::Done, session.end_profile());
  }
}

/// Calls `action` with each member but the provider.
void for_each_part(auto& job, const auto& action) {
  const auto each = [&](auto&... parts) { (action(parts), ...); };
  each(job.installation.library, job.installation.op_libraries, job.threads, job.optimizes,
       job.model_path, job.profile_prefix, job.inputs, job.outputs);
}

Job take_job(const Channel& channel) {
  Job job{.installation = {.provider = &provider_named(take<std::string>(channel))}};
  for_each_part(job, [&](auto& part) { fill(channel, part); });
  return job;
}

}  // namespace

void put(const Channel& channel, const Job& job) {
  put(channel, std::string(job.installation.provider->name));
  for_each_part(job, [&](const auto& part) { put(channel, part); });
}

void serve(const Channel& channel) {
  const Job job = take_job(channel);
  std::optional<LoadedSession> session;
  for (;;) {
    const auto request = take<Request>(channel);
    try {
      answer(request, session ? *session : session.emplace(job), channel);
    } catch (const Unsupported& error) {
      reply(channel, Outcome::Unsupported, std::string(error.what()));
    } catch (const Error& error) {
      reply(channel, Outcome::Failed, std::string(error.what()));
    }
  }
}

}  // namespace onnx_opt::ort
