#include "io/external_data.hpp"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "io/data_location.hpp"
#include "io/file_kinds.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

bool has_content(const std::string& path, const Rope& content) {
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

/// Readers take a backslash for a separator, onnx refuses "..", and '#' starts a name in memory.
std::string portable(std::string name) {
  for (size_t index = 0; index < name.size(); ++index) {
    const bool precedes_dot = index + 1 == name.size() || name[index + 1] == '.';
    const char letter = name[index];
    if (letter == '\\' || (letter == '.' && precedes_dot) || (letter == '#' && index == 0))
      name[index] = '_';
  }
  return name;
}

uint64_t hash_of(const Rope& content) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  XXH3_64bits_reset(state.get());
  content.stream([&](Bytes piece) { XXH3_64bits_update(state.get(), piece.data(), piece.size()); });
  return XXH3_64bits_digest(state.get());
}

}  // namespace

std::shared_ptr<const FileStorage> DataFiles::map(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  const std::string path = data_file_path(model_path_, location, links_);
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
        data_file_path(model_path_, location, links_), bytes.size(), length, offset);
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

DataFileName choose_data_file(const std::string& model_path, const std::string& suffix,
                              const Rope& content, const OutputBatch* batch) {
  const fs::path model(model_path);
  std::string stem = portable(model.filename().string());
  for (int attempt = 0;; ++attempt) {
    const std::string location =
        attempt < 2 ? stem + suffix : text("{}-{}{}", stem, attempt, suffix);
    const std::string path = (model.parent_path() / location).string();
    std::error_code error;
    const fs::file_status status = fs::symlink_status(path, error);
    const bool is_promised = batch && batch->has(path);
    if (!is_promised && !fs::exists(status)) return {location, false};
    // onnx refuses to load data through a link, symbolic or hard.
    const bool is_plain = fs::is_regular_file(status) && fs::hard_link_count(path, error) == 1;
    if (!is_promised && is_plain && has_content(path, content)) return {location, true};
    if (attempt == 0) stem = text("{}.{:016x}", stem, hash_of(content));
  }
}

}  // namespace onnx_opt
