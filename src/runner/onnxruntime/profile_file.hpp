#pragma once

#include <string_view>
#include <vector>

#include "runner/runner.hpp"

namespace onnx_opt::ort {

/// Reads the JSON that the runtime's profiler writes. An If or a Loop is charged only with the time
/// that the nodes inside it leave, and all that ran on the CPU is said to fall back. Throws Error.
std::vector<KernelTime> parse_profile(std::string_view json);

}  // namespace onnx_opt::ort
