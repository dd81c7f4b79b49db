#include "runner/onnxruntime/profile_file.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.hpp"

namespace onnx_opt::ort {
namespace {

using Json = nlohmann::json;

/// Takes events in the order in which they ended, so that inner ones come before their owner.
class Tally {
 public:
  void add(const Json& event) {
    const std::string name = event.value("name", "");
    if (name == "model_run") return end_run();
    if (!name.ends_with("_kernel_time")) return;

    const Span span{event.at("ts").get<int64_t>(), event.at("dur").get<int64_t>()};
    int64_t own = span.length;
    for (; !ended_.empty() && is_inside(ended_.back(), span); ended_.pop_back())
      own -= ended_.back().length;
    ended_.push_back(span);

    KernelTime& kernel = this_run_[name];
    kernel.op = event.at("args").value("op_name", "");
    kernel.falls_back = event.at("args").value("provider", "") == "CPUExecutionProvider";
    kernel.seconds += 1e-6 * static_cast<double>(std::max<int64_t>(own, 0));
  }

  std::vector<KernelTime> fastest() const {
    std::vector<KernelTime> kernels;
    kernels.reserve(fastest_.size());
    for (const auto& [name, kernel] : fastest_) kernels.push_back(kernel);
    return kernels;
  }

 private:
  /// In microseconds.
  struct Span {
    int64_t start;
    int64_t length;
  };

  static bool is_inside(const Span& earlier, const Span& later) {
    return earlier.start >= later.start;
  }

  void end_run() {
    for (const auto& [name, kernel] : this_run_) {
      double& seconds = fastest_.try_emplace(name, kernel).first->second.seconds;
      seconds = std::min(seconds, kernel.seconds);
    }
    this_run_.clear();
    ended_.clear();
  }

  std::vector<Span> ended_;
  std::map<std::string, KernelTime> this_run_;
  std::map<std::string, KernelTime> fastest_;
};

}  // namespace

std::vector<KernelTime> parse_profile(std::string_view json) {
  Tally tally;
  try {
    // A Loop can make a million events, so none is kept.
    const Json rest =
        Json::parse(json, [&](int depth, Json::parse_event_t kind, const Json& event) {
          const bool is_event = depth == 1 && kind == Json::parse_event_t::object_end;
          if (is_event) tally.add(event);
          return !is_event;
        });
  } catch (const Json::exception& error) {
    fail("the runtime's profile cannot be read: {}", error.what());
  }
  return tally.fastest();
}

}  // namespace onnx_opt::ort
