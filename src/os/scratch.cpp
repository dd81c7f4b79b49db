#include "os/scratch.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/text.hpp"
#include "os/files.hpp"

namespace onnx_opt {
namespace {

/// Best first.
std::vector<std::string> temporary_names(const std::string& preferred_folder) {
  std::vector<std::string> names = files::temporary_folders();
  names.insert(names.begin(), preferred_folder);
  std::erase(names, "");
  for (std::string& name : names) name = temporary_name_in(name);
  return names;
}

}  // namespace

std::string temporary_name_in(const std::string& folder) {
  std::random_device random;
  const std::string name = text(".onnx-opt-{:08x}{:08x}.tmp", random(), random());
  return (std::filesystem::path(folder) / name).string();
}

Descriptor open_scratch(const std::string& folder) {
  for (const std::string& path : temporary_names(folder)) {
    if (Descriptor file = files::create_scratch(path)) return file;
  }
  return Descriptor();
}

ScratchFile::ScratchFile(const std::string& folder)
    : file_(std::make_shared<Descriptor>(open_scratch(folder))) {}

std::shared_ptr<const MappedFile> ScratchFile::store(Bytes bytes) {
  const uint64_t offset = end_;
  if (!*file_ || lseek(file_->number(), static_cast<off_t>(offset), SEEK_SET) < 0) return nullptr;
  if (!file_->write_all(bytes)) {
    files::free_blocks(*file_, offset, bytes.size());
    return nullptr;
  }
  end_ += (bytes.size() + page_size() - 1) / page_size() * page_size();
  return {new MappedFile(*file_, offset, bytes.size()), [file = file_, offset](MappedFile* part) {
            files::free_blocks(*file, offset, part->bytes().size());
            delete part;
          }};
}

TemporaryFolder::TemporaryFolder() {
  for (const std::string& path : temporary_names("")) {
    if (!files::create_private_folder(path)) continue;
    path_ = path;
    return;
  }
  throw std::system_error(errno, std::generic_category(), "cannot make a folder in $TMPDIR");
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace onnx_opt
