#pragma once

#include <string>

#include "ir/model.hpp"

namespace onnx_opt {

/// Maps the file; the model's large tensors point into it. Throws Error on bad input.
Model read_model(const std::string& path);

struct WriteOptions {
  bool external_data = false;
  /// Whether to describe every value whose type shape analysis has proved.
  bool value_info = true;
};

/// Replaces `path` atomically. The model's names must be settled (settle_names).
void write_model(const Model& model, const std::string& path, const WriteOptions& options = {});

}  // namespace onnx_opt
