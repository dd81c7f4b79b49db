#include "api/feeds.hpp"

#include <algorithm>
#include <filesystem>

#include "api/input_axes.hpp"
#include "base/error.hpp"
#include "io/tensor_files.hpp"

namespace onnx_opt {

std::vector<std::string> feed_paths(const std::string& path) {
  std::vector<std::string> archives;
  std::error_code no_folder;
  for (const auto& entry : std::filesystem::directory_iterator(path, no_folder)) {
    if (entry.path().extension() == ".npz") archives.push_back(entry.path().string());
  }
  std::ranges::sort(archives);
  if (archives.empty() || std::filesystem::exists(path + "/input_0.pb")) return {path};
  return archives;
}

InputOptions load_feeds(const FeedOptions& options, const Model& model) {
  InputOptions inputs{.dims = options.dims, .seed = options.seed};
  for (const std::string& path : options.paths) {
    const NamedTensors& feeds = inputs.feeds.emplace_back(read_tensors(path));
    try {
      std::vector<std::string> remarks;
      conform_feeds(model, feeds, remarks);
    } catch (const Error& error) {
      fail("{}: {}", path, error.what());
    }
  }
  return inputs;
}

InputOptions prepare_feeds(const FeedOptions& options, std::initializer_list<Model*> models) {
  std::vector<std::string> known;
  for (const Model* model : models) {
    for (std::string& name : axis_names(*model)) {
      if (std::ranges::find(known, name) == known.end()) known.push_back(std::move(name));
    }
  }
  check_axis_sizes(options.dims, known);
  Model& first = **models.begin();
  fix_input_shapes(first, options.shapes);
  return load_feeds(options, first);
}

}  // namespace onnx_opt
