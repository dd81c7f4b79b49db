#pragma once

namespace onnx_opt {

/// Where a symbolic link to a model's external data may lead.
enum class Links {
  /// Within the model's folder, or the Hugging Face cache entry that holds it.
  Inside,
  Anywhere,
};

}  // namespace onnx_opt
