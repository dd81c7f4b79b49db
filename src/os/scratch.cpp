#include "os/scratch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <vector>

namespace onnx_opt {
namespace {

/// Patterns for mkstemp, best first. /tmp is last because it is often memory.
std::vector<std::string> name_patterns(const std::string& preferred) {
  std::vector<std::string> patterns;
  const char* from_environment = std::getenv("TMPDIR");
  for (const char* folder : {preferred.c_str(), from_environment, "/var/tmp", "/tmp"}) {
    if (folder && *folder) patterns.push_back(std::string(folder) + "/.onnx-opt-XXXXXX");
  }
  return patterns;
}

Descriptor open_nameless(const std::string& folder) {
  for (std::string& path : name_patterns(folder)) {
    Descriptor file(mkostemp(path.data(), O_CLOEXEC));
    if (!file) continue;
    unlink(path.c_str());
    return file;
  }
  return Descriptor();
}

void free_blocks(const Descriptor& file, uint64_t offset, uint64_t size) {
  [[maybe_unused]] const int ignored =
      fallocate(file.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(offset), static_cast<off_t>(size));
}

}  // namespace

ScratchFile::ScratchFile(const std::string& folder)
    : file_(std::make_shared<Descriptor>(open_nameless(folder))) {}

std::shared_ptr<const MappedFile> ScratchFile::store(Bytes bytes) {
  const uint64_t offset = end_;
  if (lseek(file_->number(), static_cast<off_t>(offset), SEEK_SET) < 0) return nullptr;
  if (!file_->write_all(bytes)) {
    free_blocks(*file_, offset, bytes.size());
    return nullptr;
  }
  end_ += (bytes.size() + page_size() - 1) / page_size() * page_size();
  return {new MappedFile(*file_, offset, bytes.size()), [file = file_, offset](MappedFile* part) {
            free_blocks(*file, offset, part->bytes().size());
            delete part;
          }};
}

TemporaryFolder::TemporaryFolder() {
  for (std::string& path : name_patterns("")) {
    if (!mkdtemp(path.data())) continue;
    path_ = path;
    return;
  }
  throw std::system_error(errno, std::generic_category(), "cannot make a folder in $TMPDIR");
}

void TemporaryFolder::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace onnx_opt
