#pragma once

#include "exec/session.hpp"
#include "runner/runner.hpp"

namespace onnx_opt {

/// The built-in executor.
const Runner& executor_runner();

/// For those who drive a Session themselves, one node at a time.
SessionOptions session_options(const LoadOptions& options);

}  // namespace onnx_opt
