#pragma once

// The child process in which the runtime runs one model.

#include <string>
#include <vector>

#include "os/child_process.hpp"
#include "runner/onnxruntime/providers.hpp"

namespace onnx_opt::ort {

struct Installation {
  /// Empty for the one on the loader's path.
  std::string library;
  const Provider* provider = nullptr;
  std::vector<std::string> op_libraries;
};

struct Job {
  Installation installation;
  int threads = 1;
  bool optimizes = true;
  /// The file is there by the time of Request::Load.
  std::string model_path;
  /// How the profile's path starts; empty for no profile.
  std::string profile_prefix;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

void put(const Channel& channel, const Job& job);

/// Takes a Job, and answers requests until the channel closes. The first must be Request::Load.
void serve(const Channel& channel);

}  // namespace onnx_opt::ort
