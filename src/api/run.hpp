#pragma once

#include <string>
#include <vector>

#include "api/feeds.hpp"
#include "io/links.hpp"
#include "ir/tensor.hpp"
#include "report/terminal.hpp"
#include "runner/runtime.hpp"

namespace onnx_opt {

struct RunOptions {
  /// At most one file. Without one, feeds are generated.
  FeedOptions feeds;
  /// An .npz file or a folder for output_N.pb. Nothing is written if it is empty.
  std::string destination;
  /// 0 means one for each core.
  int threads = 0;
  /// Where a symbolic link to external data may lead.
  Links links = Links::Inside;
  /// Where to run the models; by default, in the built-in executor.
  RuntimeOptions runtime;
};

struct RunResult {
  NamedTensors outputs;
  /// Feeds that were converted or generated, as sentences.
  std::vector<std::string> remarks;
};

/// Executes the model in a file once. Throws Error, or Unsupported if an operator has no kernel.
RunResult run(const std::string& path, const RunOptions& options = {});

/// A line for each output: its name, type, shape and first elements.
std::string outputs_text(const RunResult& result, const TextStyle& style);

}  // namespace onnx_opt
