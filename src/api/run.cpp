#include "api/run.hpp"

#include <algorithm>
#include <filesystem>

#include "api/files.hpp"
#include "base/error.hpp"
#include "io/tensor_files.hpp"
#include "os/output_file.hpp"
#include "runner/executor_runner.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kElementsShown = 4;

void check_destination(const std::string& destination) {
  if (destination.ends_with(".npz")) return require_writable(destination);
  if (std::filesystem::is_regular_file(destination))
    fail("cannot write {}: it is a file. Name an .npz file or a folder", destination);
  // The folder is made later, so what counts is the first name that would be created.
  std::filesystem::path first_new = std::filesystem::path(destination) / "output_0.pb";
  while (first_new.has_parent_path() && !std::filesystem::exists(first_new.parent_path())) {
    first_new = first_new.parent_path();
  }
  require_writable(first_new.string());
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::String) return tensor.strings()[index];
  if (is_float(tensor.dtype())) return text("{:.6g}", tensor.double_at(index));
  if (tensor.dtype() == DType::UInt64) {
    return text("{}", static_cast<uint64_t>(tensor.int_at(index)));
  }
  return text("{}", tensor.int_at(index));
}

std::string first_elements_text(const Tensor& tensor) {
  std::vector<std::string> parts;
  try {
    for (int64_t i = 0; i < std::min(tensor.size(), kElementsShown); ++i) {
      parts.push_back(element_text(tensor, i));
    }
  } catch (const Unsupported&) {
    return "...";
  }
  if (tensor.size() > kElementsShown) parts.emplace_back("...");
  return join(parts, ", ");
}

}  // namespace

RunResult run(const std::string& path, const RunOptions& options) {
  if (options.feeds.paths.size() > 1) fail("run takes one set of --inputs");
  if (!options.destination.empty()) check_destination(options.destination);
  // In a folder, output_N.pb go beside input_N.pb.
  if (options.destination.ends_with(".npz"))
    keep_off(options.destination, options.feeds.paths, "your inputs");
  const std::unique_ptr<Runner> runtime = open_runtime(options.runtime);
  Model model = load_runnable(path, options.links);
  const InputOptions inputs = prepare_feeds(options.feeds, {&model});
  const Runner& runner = runtime ? *runtime : executor_runner();
  const auto loaded = runner.load(
      model, {.threads = options.threads, .seed = options.feeds.seed, .limits_tensors = false});

  RunResult result;
  NamedTensors feeds;
  if (inputs.feeds.empty()) {
    feeds = typical_feeds(model,
                          {.inputs = inputs, .runtime = runtime.get(), .threads = options.threads});
    if (!feeds.empty()) {
      result.remarks.push_back(
          text("no --inputs were given, so they were generated at {}", sizes_text(model, feeds)));
    }
  } else {
    feeds = conform_feeds(model, inputs.feeds.front(), result.remarks);
  }
  result.outputs = loaded->run(feeds).tensors;
  if (!options.destination.empty()) write_tensors(options.destination, result.outputs);
  return result;
}

std::string outputs_text(const RunResult& result, const TextStyle& style) {
  using enum TextTable::Column;
  TextTable table({Elastic, Left, Left, Elastic});
  for (const auto& [name, tensor] : result.outputs) {
    table.add_row({name, std::string(dtype_name(tensor.dtype())), list_text(tensor.dims()),
                   first_elements_text(tensor)});
  }
  return table.render(style);
}

}  // namespace onnx_opt
