#include "api/optimize_folder.hpp"

#include <algorithm>
#include <exception>
#include <filesystem>
#include <utility>

#include "api/files.hpp"
#include "api/input_axes.hpp"
#include "api/optimize_in_batch.hpp"
#include "base/error.hpp"
#include "base/first_few.hpp"
#include "io/model_folder.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

/// Gives each of `items` to the models for which `apply` does not throw. If it throws for all, so
/// does this.
template <class Item, class Apply>
void share_out(std::vector<Item> FeedOptions::* items, const FeedOptions& given,
               std::span<const Model> models, std::span<FeedOptions> shares, const Apply& apply) {
  for (const Item& item : given.*items) {
    std::string problem;
    bool is_taken = false;
    for (size_t index = 0; index < models.size(); ++index) {
      try {
        apply(item, models[index]);
        (shares[index].*items).push_back(item);
        is_taken = true;
      } catch (const Error& error) {
        if (problem.empty()) problem = error.what();
      }
    }
    if (!is_taken) fail("an option fits no model of the folder. In the first, {}", problem);
  }
}

std::vector<FeedOptions> feeds_of_each(const FeedOptions& given, std::span<const Model> models) {
  std::vector<FeedOptions> shares(models.size(), {.seed = given.seed});
  share_out(&FeedOptions::dims, given, models, shares,
            [](const AxisSize& size, const Model& model) {
              check_axis_sizes({&size, 1}, axis_names(model));
            });
  share_out(&FeedOptions::shapes, given, models, shares,
            [](const InputShape& shape, const Model& model) {
              Model copy = model.clone();
              fix_input_shapes(copy, {&shape, 1});
            });
  share_out(
      &FeedOptions::paths, given, models, shares,
      [](const std::string& path, const Model& model) { load_feeds({.paths = {path}}, model); });
  return shares;
}

class FolderOptimization {
 public:
  FolderOptimization(const OptimizeOptions& options, FolderResult& result)
      : options_(options), result_(result), input_(result.input), output_(result.output) {}

  /// Finds a damaged file or a wrong option before the work.
  void prepare() {
    if (output_.empty()) fail("the destination's name is empty");
    folder_ = list_model_folder(input_, output_, options_.links);
    if (folder_.models.empty())
      fail("{} is a folder with no .onnx file in it. Give the path of a model or of an export",
           result_.input);
    batch_.add_folder(output_);
    feeds_ = check_models();
  }

  void run() {
    if (!fs::equivalent(input_, output_)) copy_other_files();
    std::vector<std::vector<std::string>> earlier_data;
    std::vector<std::string> failures;
    for (size_t index = 0; index < folder_.models.size(); ++index) {
      const std::string& name = folder_.models[index];
      earlier_data.push_back(data_files_of(destination_of(name)));
      const OptimizeResult& model = optimize_model(name, feeds_[index]);
      if (!model.error.empty()) failures.push_back(text("{}: {}", name, model.error));
    }
    result_.error = join(failures, "; ");
    if (failures.empty()) commit(earlier_data);
  }

 private:
  std::string source_of(const std::string& name) const {
    return (fs::path(input_) / name).string();
  }
  std::string destination_of(const std::string& name) const {
    return (fs::path(output_) / name).string();
  }

  void announce(std::string_view step) const {
    if (options_.progress) options_.progress(step);
  }

  std::vector<FeedOptions> check_models() const {
    announce("reading " + result_.input);
    std::vector<Model> models;
    std::vector<std::string> paths;
    for (const std::string& name : folder_.models) {
      models.push_back(load_model(paths.emplace_back(source_of(name)), options_.links));
      paths.push_back(destination_of(name));
    }
    for (const std::string& name : folder_.other_files) paths.push_back(destination_of(name));
    check_report_paths(options_.reports, paths);
    for (const std::string& report : options_.reports)
      keep_off(report, options_.rule_files, "your rules");
    return feeds_of_each(options_.feeds, models);
  }

  void copy_other_files() {
    announce("copying the other files");
    for (const std::string& name : folder_.subfolders) {
      batch_.add_folder(destination_of(name));
      if (fs::equivalent(destination_of(name), input_))
        fail("cannot write {}: it is the input's folder. Choose another destination",
             destination_of(name));
    }
    for (const std::string& name : folder_.other_files)
      batch_.add_copy(source_of(name), destination_of(name));
    if (!folder_.left_out.empty())
      result_.warnings.push_back("not copied: " + first_few(folder_.left_out));
  }

  const OptimizeResult& optimize_model(const std::string& name, const FeedOptions& feeds) {
    OptimizeOptions options = options_;
    options.feeds = feeds;
    options.reports.clear();
    options.progress = [&](std::string_view step) { announce(text("{}: {}", name, step)); };
    if (!options.reproducer_folder.empty()) options.reproducer_folder += "/" + name;
    try {
      result_.models.push_back(
          {name, optimize_in_batch(source_of(name), destination_of(name), options, &batch_)});
    } catch (const Error& error) {
      fail("{}: {}", name, error.what());
    }
    // Not until the commit.
    result_.models.back().result.written = false;
    return result_.models.back().result;
  }

  void commit(std::span<const std::vector<std::string>> earlier_data) {
    announce("writing " + result_.output);
    batch_.commit();
    result_.written = true;
    if (!fs::equivalent(input_, output_)) result_.copied = folder_.other_files;
    for (size_t index = 0; index < result_.models.size(); ++index) {
      OptimizeResult& model = result_.models[index].result;
      model.written = true;
      if (auto warning = unused_data_warning(model.after.path, earlier_data[index]))
        result_.warnings.push_back(std::move(*warning));
    }
  }

  const OptimizeOptions& options_;
  FolderResult& result_;
  std::string input_;
  std::string output_;
  ModelFolder folder_;
  std::vector<FeedOptions> feeds_;
  OutputBatch batch_;
};

}  // namespace

FolderResult optimize_folder(const std::string& input, const std::string& output,
                             const OptimizeOptions& options) {
  FolderResult result{.input = input, .output = output};
  const auto finish = [&] {
    write_reports(options.reports,
                  [&result](ReportFormat format) { return render_report(result, format); });
  };
  FolderOptimization optimization(options, result);
  optimization.prepare();
  try {
    optimization.run();
  } catch (const std::exception& error) {
    result.error = error.what();
    finish();
    throw;
  }
  finish();
  return result;
}

}  // namespace onnx_opt
