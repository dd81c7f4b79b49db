#include "cli/common_options.hpp"

#include <cstdint>
#include <limits>

#include "base/error.hpp"
#include "os/descriptor.hpp"

namespace onnx_opt::cli {
namespace {

constexpr int kMostThreads = 1024;

/// Tells one more `name:sizes` after an option from the model's path.
bool is_assignment(const std::string& argument) {
  return argument.find_first_of(":=[") != std::string::npos && !argument.ends_with(".onnx") &&
         !argument.starts_with('-') && !path_exists(argument);
}

}  // namespace

void add_input_shape_option(CommandLine& line, const std::string& names, bool overwrite,
                            FeedOptions& feeds, const std::string& help) {
  const auto accept = [&feeds, overwrite](const std::string& given) {
    for (InputShape& shape : parse_input_shapes(given)) {
      shape.overwrite = overwrite;
      feeds.shapes.push_back(std::move(shape));
    }
  };
  line.repeated_option(names, "X:SHAPE", accept, help, is_assignment);
}

void add_shape_options(CommandLine& line, FeedOptions& feeds) {
  add_input_shape_option(line, "--input-shape,--input-shapes", /*overwrite=*/false, feeds,
                         "Fix the shape of an input, as in x:1,3,224,224");
  const auto accept = [&feeds](const std::string& given) {
    for (AxisSize& size : parse_axis_sizes(given)) feeds.dims.push_back(std::move(size));
  };
  line.repeated_option("--dim", "AXIS=N", accept,
                       "Fix a dynamic axis in every input, as in batch=1", is_assignment);
}

void add_feed_options(CommandLine& line, FeedOptions& feeds) {
  line.repeated_option(
      "--inputs", "FEEDS",
      [&feeds](const std::string& path) {
        for (std::string& one : feed_paths(path)) feeds.paths.push_back(std::move(one));
      },
      "Your own inputs: an .npz file, a folder of them, or a folder of input_N.pb");
  line.integer_option(
      "--seed", 0, std::numeric_limits<int64_t>::max(),
      [&feeds](int64_t seed) { feeds.seed = seed; },
      "Seed of generated inputs and random operators (default 0)");
}

void add_tolerance_options(CommandLine& line, std::optional<double>& rtol,
                           std::optional<double>& atol) {
  line.real_option(
      "--rtol", "X", [&rtol](double value) { rtol = value; },
      "Allowed error as a share of an output's scale (default: by type)");
  line.real_option(
      "--atol", "X", [&atol](double value) { atol = value; },
      "Allowed absolute error, on top of that (default: by type)");
}

void add_runtime_options(CommandLine& line, RuntimeOptions& runtime) {
  const auto accept = [&runtime](const std::string& name) {
    if (name.empty()) fail("--runtime is empty. Use onnxruntime or onnxruntime:PROVIDER");
    runtime.name = name;
  };
  line.option("--runtime", "NAME", accept, "Run the models in your own onnxruntime[:PROVIDER]");
  line.suggest([] { return std::vector<std::string>{"onnxruntime"}; });
  line.option("--runtime-library", "FILE", runtime.library,
              "Its libonnxruntime (default: the Python environment's, or the loader's)");
  line.repeated_option(
      "--runtime-op-library", "FILE",
      [&runtime](const std::string& path) { runtime.op_libraries.push_back(path); },
      "A library of custom operators for it. May be repeated");
}

void add_links_option(CommandLine& line, Links& links) {
  line.flag(
      "--follow-links", [&links] { links = Links::Anywhere; },
      "Read external data through links that leave the model's folder");
}

void add_threads_option(CommandLine& line, int& threads) {
  line.integer_option(
      "--threads", 0, kMostThreads,
      [&threads](int64_t count) { threads = static_cast<int>(count); },
      "Threads to run models on (default 0: one for each core)");
}

void add_report_option(CommandLine& line, std::vector<std::string>& paths) {
  line.repeated_option(
      "--report", "FILE", [&paths](const std::string& path) { paths.push_back(path); },
      "Write a report: .json, .md or .html. May be repeated");
}

void add_quiet_option(CommandLine& line, bool& quiet) {
  line.flag("-q,--quiet", quiet, "Print only warnings and errors");
}

}  // namespace onnx_opt::cli
