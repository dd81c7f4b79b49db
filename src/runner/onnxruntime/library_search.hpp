#pragma once

#include <string>
#include <vector>

namespace onnx_opt::ort {

/// As the loader knows the library. The last has no version in it.
std::vector<std::string> runtime_file_names();

/// The path of the libonnxruntime in the active Python environment; empty if no environment has
/// the package. Throws Error if it has the package, but that ships no library.
std::string library_of_python();

}  // namespace onnx_opt::ort
