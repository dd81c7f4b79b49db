#pragma once

#include <string>
#include <vector>

#include "io/links.hpp"

namespace onnx_opt {

/// What an export's folder holds, at any depth. Paths are relative to it, and sorted.
struct ModelFolder {
  std::vector<std::string> subfolders;
  /// The .onnx files.
  std::vector<std::string> models;
  /// All but the models and their external data.
  std::vector<std::string> other_files;
  /// Broken links, pipes, devices, and the records that Git and the Hugging Face client keep.
  std::vector<std::string> left_out;
};

/// Does not enter `avoided`. Throws Error if a part cannot be read, or a link may not be followed.
ModelFolder list_model_folder(const std::string& folder, const std::string& avoided, Links links);

}  // namespace onnx_opt
