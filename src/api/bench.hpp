#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/feeds.hpp"
#include "io/links.hpp"
#include "report/bench_result.hpp"
#include "runner/runtime.hpp"
#include "target/target.hpp"

namespace onnx_opt {

struct BenchOptions {
  FeedOptions feeds;
  /// Whether a model that is given alone is optimized, and timed against the result.
  bool optimize = true;
  /// Timed runs of each model. When absent, as many as take about a second, and at least five.
  std::optional<int64_t> runs;
  /// 0 means one for each core.
  int threads = 0;
  /// Files to write the timings to, each .json, .md or .html.
  std::vector<std::string> reports;
  /// Told what is being done. May be empty.
  std::function<void(std::string_view)> progress;
  /// Where a symbolic link to external data may lead.
  Links links = Links::Inside;
  /// Where to run the models; by default, in the built-in executor.
  RuntimeOptions runtime;
  /// What a model that is given alone is optimized for.
  Target target = Target::OnnxRuntime;
};

/// Times the models in one or two files, taking turns on the same feeds. `path_b` may be empty.
/// Throws Error.
BenchResult bench(const std::string& path_a, const std::string& path_b,
                  const BenchOptions& options = {});

}  // namespace onnx_opt
