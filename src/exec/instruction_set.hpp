#pragma once

#include <string_view>

namespace onnx_opt {

/// The vector instructions that the kernels use on this machine: "AVX-512", "AVX2+FMA", "SSE2",
/// "NEON" or "portable".
std::string_view instruction_set_name();

}  // namespace onnx_opt
