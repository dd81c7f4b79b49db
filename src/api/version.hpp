#pragma once

#include <string>

namespace onnx_opt {

/// "0.2.0"
std::string version_number();

/// "onnx-opt 0.2.0 (opsets up to 27; kernels for AVX2+FMA)"
std::string version_text();

}  // namespace onnx_opt
