#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runner/runner.hpp"

namespace onnx_opt {

/// The runtime that the user deploys.
struct RuntimeOptions {
  /// "onnxruntime" or "onnxruntime:PROVIDER". Empty for none.
  std::string name;
  /// If empty, the active Python environment's, or else the one on the loader's path.
  std::string library;
  /// Libraries of custom operators.
  std::vector<std::string> op_libraries;
};

/// On Windows the runtime runs in a second instance of this program, so main() has to call this
/// first. In that instance it does not return.
void serve_runtime_if_child(std::span<const std::string> arguments);

/// Null if `options` name no runtime. Throws Error, with what to install, unless the runtime has
/// been seen to load a model on the provider.
std::unique_ptr<Runner> open_runtime(const RuntimeOptions& options);

}  // namespace onnx_opt
