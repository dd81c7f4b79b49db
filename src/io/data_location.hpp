#pragma once

// Where a model's external data may be read from. A model is other people's input, and what it
// points at is copied into the output.

#include <string>

#include "io/links.hpp"

namespace onnx_opt {

/// Throws Error if `path`, which exists, leads where Links::Inside does not allow.
void require_inside(const std::string& folder, const std::string& path);

/// The path of the file that `location` stands for, which need not exist. Throws Error if it is
/// outside the model's folder.
std::string data_file_path(const std::string& model_path, const std::string& location, Links links);

}  // namespace onnx_opt
