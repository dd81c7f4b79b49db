#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "api/shape_options.hpp"
#include "feeds/inputs.hpp"
#include "ir/model.hpp"

namespace onnx_opt {

/// What the user says of a model's inputs, in the same way for every operation.
struct FeedOptions {
  /// Each an .npz file or a folder of input_N.pb.
  std::vector<std::string> paths;
  std::vector<InputShape> shapes;
  std::vector<AxisSize> dims;
  /// For generated feeds and random operators.
  uint64_t seed = 0;
};

/// The .npz files in a folder of them, in order; otherwise `path` alone.
std::vector<std::string> feed_paths(const std::string& path);

/// Reads the files, and throws an Error that names one if it does not fit `model`.
InputOptions load_feeds(const FeedOptions& options, const Model& model);

/// For operations that only run `models`: checks that each of the dims is in one of them, declares
/// the shapes in the first, for which feeds are made, and reads the files. Throws Error.
InputOptions prepare_feeds(const FeedOptions& options, std::initializer_list<Model*> models);

}  // namespace onnx_opt
