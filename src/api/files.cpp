#include "api/files.hpp"

#include <filesystem>

#include "api/conversion.hpp"
#include "base/error.hpp"
#include "base/first_few.hpp"
#include "os/output_file.hpp"
#include "schema/checker.hpp"

namespace onnx_opt {
namespace {

/// Neither file needs to exist.
bool is_same_place(const std::string& a, const std::string& b) {
  const auto resolved = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  return resolved(a) == resolved(b);
}

}  // namespace

Model load_model(const std::string& path, Links links, StoredSize* stored) {
  Model model = read_model(path, stored, links);
  try {
    require_well_formed(model);
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
  return model;
}

Model load_runnable(const std::string& path, Links links) {
  Model model = load_model(path, links);
  raise_old_broadcasts(model);
  return model;
}

ModelSummary summarize(const Model& model, const std::string& path, const StoredSize& size) {
  return {.path = path,
          .bytes = static_cast<int64_t>(size.bytes),
          .opset = model.opset(),
          .operators = count_operators(model)};
}

std::optional<std::string> unused_data_warning(const std::string& path,
                                               std::vector<std::string> data_files) {
  if (data_files.empty()) return std::nullopt;
  for (const std::string& used : data_files_of(path))
    std::erase_if(data_files, [&](const std::string& file) { return is_same_place(file, used); });
  if (data_files.empty()) return std::nullopt;
  return text("{} no longer uses {}, which can be deleted unless another model does", path,
              first_few(data_files));
}

void keep_off(const std::string& path, std::span<const std::string> files,
              std::string_view contents) {
  for (const std::string& file : files) {
    std::error_code absent;
    const std::filesystem::path name = std::filesystem::path(path).filename();
    const bool is_part = name.string().starts_with("input_") &&
                         std::filesystem::equivalent(path, file / name, absent);
    if (is_part || std::filesystem::equivalent(path, file, absent))
      fail("cannot write {}: it holds {}. Choose another name", path, contents);
  }
}

void check_report_paths(std::span<const std::string> paths,
                        const std::vector<std::string>& models) {
  for (const std::string& path : paths) {
    report_format(path);
    require_writable(path);
    for (const std::string& model : models) {
      if (is_same_place(path, model)) fail("the report {} would replace the model {}", path, model);
    }
  }
}

void write_reports(std::span<const std::string> paths,
                   const std::function<std::string(ReportFormat)>& render) {
  for (const std::string& path : paths) write_file(path, render(report_format(path)));
}

}  // namespace onnx_opt
