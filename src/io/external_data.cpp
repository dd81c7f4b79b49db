#include "io/external_data.hpp"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "io/file_kinds.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

/// Judges the text alone: links are followed, because a Hugging Face cache is made of them.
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

bool has_content(const fs::path& path, const Rope& content) {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || fs::file_size(path, error) != content.size())
    return false;
  std::shared_ptr<const MappedFile> file;
  try {
    file = MappedFile::open(path);
  } catch (const Error&) {
    return false;
  }
  Bytes rest = file->bytes();
  bool same = rest.size() == content.size();
  content.stream([&](Bytes piece) {
    if (!same) return;
    same = std::memcmp(piece.data(), rest.data(), piece.size()) == 0;
    file->release(rest.first(piece.size()));
    rest = rest.subspan(piece.size());
  });
  return same;
}

uint64_t hash_of(const Rope& content) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  XXH3_64bits_reset(state.get());
  content.stream([&](Bytes piece) { XXH3_64bits_update(state.get(), piece.data(), piece.size()); });
  return XXH3_64bits_digest(state.get());
}

}  // namespace

std::string DataFiles::path_of(const std::string& location) const {
  const fs::path relative = checked_location(location);
  const fs::path beside_name = fs::path(model_path_).parent_path() / relative;
  std::error_code error;
  if (fs::exists(beside_name, error)) return beside_name;
  // The model may be a lone link into the folder that has its data.
  const fs::path beside_target = fs::canonical(model_path_, error).parent_path() / relative;
  return !error && fs::exists(beside_target, error) ? beside_target : beside_name;
}

std::shared_ptr<const FileStorage> DataFiles::map(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const std::string path = path_of(location);
  std::shared_ptr<const FileStorage> file;
  try {
    file = std::make_shared<FileStorage>(MappedFile::open(path));
  } catch (const Error& error) {
    fail("its data file {} cannot be read: {}. Copy or download it along with the model", path,
         error.what());
  }
  if (is_lfs_pointer(file->bytes()))
    fail("its data file {} is a Git LFS pointer. Run 'git lfs pull' to fetch the data", path);
  sizes_[path] = file->bytes().size();
  // With a file for each tensor, keeping the tiny ones could exhaust the process's mappings.
  if (file->bytes().size() > page_size()) files_[location] = file;
  return file;
}

StoredBytes DataFiles::read(const std::string& location, uint64_t offset, uint64_t length) {
  const auto file = map(location);
  const Bytes bytes = file->bytes();
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail(
        "its data file {} is too short: it has {} bytes, and {} are needed at offset {}. Copy or "
        "download it again",
        path_of(location), bytes.size(), length, offset);
  }
  return {file, bytes.subspan(offset, length)};
}

uint64_t DataFiles::total_bytes() const {
  uint64_t total = 0;
  for (const auto& [path, size] : sizes_) total += size;
  return total;
}

std::vector<std::string> DataFiles::paths() const {
  std::vector<std::string> paths;
  for (const auto& [path, size] : sizes_) paths.push_back(path);
  return paths;
}

void DataFiles::release_pages() const {
  for (const auto& [location, file] : files_) file->release(file->bytes());
}

DataFileName choose_data_file(const std::string& model_path, const Rope& content) {
  const fs::path model(model_path);
  std::string stem = model.filename();
  for (int attempt = 0;; ++attempt) {
    const std::string location = attempt < 2 ? stem + ".data" : text("{}-{}.data", stem, attempt);
    const fs::path path = model.parent_path() / location;
    std::error_code error;
    const fs::file_status status = fs::symlink_status(path, error);
    if (!fs::exists(status)) return {location, false};
    // onnx refuses to load data through a link, symbolic or hard.
    const bool is_plain = fs::is_regular_file(status) && fs::hard_link_count(path, error) == 1;
    if (is_plain && has_content(path, content)) return {location, true};
    if (attempt == 0) stem = text("{}.{:016x}", stem, hash_of(content));
  }
}

}  // namespace onnx_opt
