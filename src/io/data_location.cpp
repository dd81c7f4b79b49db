#include "io/data_location.hpp"

#include <algorithm>
#include <filesystem>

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
  if (normal.has_root_path() || has_drive || *normal.begin() == "..") {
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

bool is_there(const fs::path& path) { return path_exists(path.string()); }

fs::path find_file(const std::string& model_path, const std::string& location) {
  const fs::path relative = checked_location(location);
  const fs::path beside_name = fs::path(model_path).parent_path();
  // The model may be a lone link into the folder that has its data.
  for (const fs::path& folder : {beside_name, resolved(model_path).parent_path()}) {
    if (is_there(folder / relative)) return folder / relative;
    // A backslash separates folders if the model came from Windows, and is a letter otherwise.
    if (is_there(folder / location)) return folder / location;
  }
  return beside_name / relative;
}

bool holds(const fs::path& folder, const fs::path& file) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

void require_inside(const std::string& folder, const std::string& path) {
  const fs::path target = resolved(path);
  fs::path above = resolved(folder);
  if (holds(above, target)) return;
  // In a Hugging Face cache, REPOSITORY/snapshots/ is made of links into REPOSITORY/blobs/. That is
  // not resolved, so it allows nothing if it is itself a link.
  for (; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() == "snapshots" && holds(above.parent_path() / "blobs", target)) return;
  }
  fail(
      "{} leads through a link to {}, outside the model's folder, which is refused. Put the file "
      "itself there, or trust the model's links with --follow-links",
      path, target.string());
}

std::string data_file_path(const std::string& model_path, const std::string& location,
                           Links links) {
  std::string path = find_file(model_path, location).string();
  if (links == Links::Inside && path_exists(path) &&
      !holds(resolved(model_path).parent_path(), resolved(path)))
    require_inside(folder_of(model_path), path);
  return path;
}

}  // namespace onnx_opt
