#include "io/model_folder.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "io/data_location.hpp"
#include "io/model_file.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

struct Lister {
  fs::path root;
  fs::path avoided;
  Links links;
  ModelFolder found;
  /// From the root down to the folder being listed, with links followed.
  std::vector<fs::path> open_folders;

  void list(const fs::path& relative) {
    const fs::path resolved = fs::canonical(root / relative);
    if (std::ranges::find(open_folders, resolved) != open_folders.end())
      fail("{} is a link to a folder above it. Remove it", (root / relative).string());
    open_folders.push_back(resolved);
    const std::set<fs::path> entries(fs::directory_iterator(root / relative), {});
    for (const fs::path& entry : entries) add(relative / entry.filename());
    open_folders.pop_back();
  }

  void add(const fs::path& relative) {
    const fs::path path = root / relative;
    std::error_code absent;
    if (fs::equivalent(path, avoided, absent)) return;
    const bool is_folder = fs::is_directory(path, absent);
    const bool is_record = relative.filename() == ".git" || relative.filename() == ".cache";
    if (is_record || (!is_folder && !fs::is_regular_file(path, absent)))
      return found.left_out.push_back(relative.generic_string());
    if (links == Links::Inside) require_inside(root.string(), path.string());
    if (is_folder) {
      found.subfolders.push_back(relative.generic_string());
      list(relative);
    } else {
      (relative.extension() == ".onnx" ? found.models : found.other_files)
          .push_back(relative.generic_string());
    }
  }
};

}  // namespace

ModelFolder list_model_folder(const std::string& folder, const std::string& avoided, Links links) {
  Lister lister{folder, avoided, links};
  try {
    lister.list("");
  } catch (const fs::filesystem_error& error) {
    fail("cannot read {}: {}", error.path1().string(), error.code().message());
  }
  std::set<fs::path> data_files;
  for (const std::string& model : lister.found.models) {
    for (const std::string& file : data_files_of((lister.root / model).string()))
      data_files.insert(fs::path(file).lexically_normal());
  }
  std::erase_if(lister.found.other_files, [&](const std::string& file) {
    return data_files.contains((lister.root / file).lexically_normal());
  });
  return lister.found;
}

}  // namespace onnx_opt
