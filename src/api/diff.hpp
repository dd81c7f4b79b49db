#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/feeds.hpp"
#include "diff/diff.hpp"
#include "io/links.hpp"
#include "runner/runtime.hpp"

namespace onnx_opt {

struct DiffOptions {
  FeedOptions feeds;
  /// When absent, each follows the types that the graphs compute in.
  std::optional<double> rtol;
  std::optional<double> atol;
  /// 0 means one for each core.
  int threads = 0;
  /// Files to write the comparison to, each .json, .md or .html.
  std::vector<std::string> reports;
  /// Told what is being done. May be empty.
  std::function<void(std::string_view)> progress;
  /// Where a symbolic link to external data may lead.
  Links links = Links::Inside;
  /// Where to run the models; by default, in the built-in executor.
  RuntimeOptions runtime;
};

/// Runs the models in two files on the same feeds and aligns their results. Throws Error.
DiffResult diff(const std::string& path_a, const std::string& path_b,
                const DiffOptions& options = {});

}  // namespace onnx_opt
