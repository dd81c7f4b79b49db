#pragma once

#include <string>

namespace onnx_opt {

/// "onnx-opt 0.1.0 (opsets up to 27; kernels for AVX2+FMA)"
std::string version_text();

}  // namespace onnx_opt
