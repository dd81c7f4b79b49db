#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "os/output_file.hpp"

namespace onnx_opt {

/// A path of this process's own, in $TMPDIR.
inline std::string scratch_path(const std::string& name) {
  const char* folder = std::getenv("TMPDIR");
  return std::string(folder ? folder : "/tmp") + "/" + std::to_string(getpid()) + "-" + name;
}

/// Stores a fuzzer's input, for readers that take a path.
inline std::string input_file(const uint8_t* data, size_t size) {
  std::string path = scratch_path("input");
  write_file(path, {reinterpret_cast<const char*>(data), size});
  return path;
}

}  // namespace onnx_opt
