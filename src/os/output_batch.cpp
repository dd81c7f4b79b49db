#include "os/output_batch.hpp"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/mapped_file.hpp"

namespace onnx_opt {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<const MappedFile> map_source(const std::string& path) {
  try {
    return MappedFile::open(path);
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

}  // namespace

OutputBatch::~OutputBatch() {
  new_files_.clear();
  files_.clear();
  // This removes only empty folders.
  std::error_code ignored;
  for (const std::string& folder : new_folders_ | std::views::reverse) fs::remove(folder, ignored);
}

void OutputBatch::add_folder(const std::string& path) {
  fs::path folder;
  for (const fs::path& part : fs::path(path)) {
    std::error_code error;
    folder /= part;
    if (!folder.has_relative_path()) continue;
    if (fs::create_directory(folder, error)) new_folders_.push_back(folder.string());
    if (error)
      fail("cannot make the folder {}: {}. Choose another destination", folder.string(),
           error.message());
  }
}

OutputFile& OutputBatch::add_file(const std::string& path) {
  // Each file stays open until the end, and the usual limit is only 1024.
  files::allow_open_files(files_.size() + new_files_.size());
  return files_.emplace_back(path);
}

OutputFile& OutputBatch::add_new_file(const std::string& path) {
  return new_files_.emplace_back(path);
}

void OutputBatch::add_copy(const std::string& source, const std::string& path) {
  constexpr size_t kPiece = 4 << 20;
  const auto content = map_source(source);
  OutputFile& file = add_file(path);
  file.take_permissions_of(source);
  for (Bytes rest = content->bytes(); !rest.empty();) {
    const Bytes piece = rest.first(std::min(kPiece, rest.size()));
    file.write(piece);
    content->release(piece);
    rest = rest.subspan(piece.size());
  }
}

bool OutputBatch::has(const std::string& path) const {
  const auto is_it = [&](const OutputFile& file) { return fs::path(file.path()) == path; };
  return std::ranges::any_of(files_, is_it) || std::ranges::any_of(new_files_, is_it);
}

void OutputBatch::commit() {
  // A full disk may show only now, and must do so before anything is replaced.
  for (const auto* list : {&new_files_, &files_})
    std::ranges::for_each(*list, &OutputFile::sync_content);
  for (OutputFile& file : new_files_) {
    if (!file.commit_as_new())
      fail("cannot write {}: another run has just made it. Run again", file.path());
  }
  for (OutputFile& file : files_) file.commit();
  new_folders_.clear();
}

}  // namespace onnx_opt
