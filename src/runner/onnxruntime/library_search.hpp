#pragma once

#include <string>

namespace onnx_opt::ort {

/// The path of the libonnxruntime in the active Python environment; empty if no environment has
/// the package. Throws Error if it has the package, but that ships no library.
std::string library_of_python();

}  // namespace onnx_opt::ort
