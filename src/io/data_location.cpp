#include "io/data_location.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/error.hpp"
#include "os/descriptor.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

fs::path checked_location(std::string location) {
  const std::string as_given = location;
  std::ranges::replace(location, '\\', '/');
  const fs::path normal = fs::path(location).lexically_normal();
  if (normal.empty() || location.find('\0') != std::string::npos)
    fail("its data is external but has no valid location. Export the model again");

  const bool has_drive = location.size() > 2 && location.compare(1, 2, ":/") == 0;
  if (normal.is_absolute() || has_drive || *normal.begin() == "..") {
    fail(
        "its data location '{}' is outside the model's folder, which is refused. Save the model "
        "with its data beside it or in a subfolder",
        as_given);
  }
  return normal;
}

/// With every link followed; empty if there is no such file.
fs::path resolved(const fs::path& path) {
  std::error_code absent;
  return fs::canonical(path, absent);
}

fs::path find_file(const std::string& model_path, const std::string& location) {
  const fs::path relative = checked_location(location);
  const fs::path beside_name = fs::path(model_path).parent_path();
  // The model may be a lone link into the folder that has its data.
  for (const fs::path& folder : {beside_name, resolved(model_path).parent_path()}) {
    if (path_exists(folder / relative)) return folder / relative;
    // A backslash separates folders if the model came from Windows, and is a letter otherwise.
    if (path_exists(folder / location)) return folder / location;
  }
  return beside_name / relative;
}

/// None of these is resolved any further, so one that is itself a link allows nothing.
std::vector<fs::path> own_folders(const std::string& model_path) {
  const fs::path named = resolved(folder_of(model_path));
  std::vector<fs::path> folders{named, resolved(model_path).parent_path()};
  // In a Hugging Face cache, REPOSITORY/snapshots/ is made of links into REPOSITORY/blobs/.
  for (fs::path folder = named; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "snapshots") folders.push_back(folder.parent_path() / "blobs");
  }
  return folders;
}

bool holds(const fs::path& folder, const fs::path& file) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

std::string data_file_path(const std::string& model_path, const std::string& location,
                           Links links) {
  const fs::path path = find_file(model_path, location);
  if (links == Links::Anywhere || !path_exists(path)) return path;
  const fs::path target = resolved(path);
  const auto holds_target = [&](const fs::path& folder) { return holds(folder, target); };
  if (std::ranges::any_of(own_folders(model_path), holds_target)) return path;
  fail(
      "its data file {} leads through a link to {}, outside the model's folder, which is refused. "
      "Put the file itself there, or trust the model's links with --follow-links",
      path.string(), target.string());
}

}  // namespace onnx_opt
