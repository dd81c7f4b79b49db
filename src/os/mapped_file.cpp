#include "os/mapped_file.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/error.hpp"
#include "os/files.hpp"

namespace onnx_opt {

size_t page_size() { return files::mapping_unit(); }

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  const Descriptor file = files::open_to_read(path);
  struct stat status{};
  if (!file || fstat(file.number(), &status) != 0) fail("{}", system_error_text());
  if (std::error_code absent; std::filesystem::is_directory(path, absent))
    fail("it is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("it is a pipe or a device, not a regular file");
  return std::make_shared<MappedFile>(file, 0, status.st_size);
}

MappedFile::MappedFile(const Descriptor& file, uint64_t offset, size_t size) {
  if (size == 0) return;
  const std::byte* start = files::map(file, offset, size);
  if (!start) fail("it cannot be mapped into memory: {}", system_error_text());
  bytes_ = {start, size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) files::unmap(bytes_);
}

void MappedFile::release(Bytes bytes) const {
  if (bytes.empty()) return;
  // A fault also maps the neighbouring pages, so rounding inward would leave a rim of resident
  // pages around every tensor. A neighbour that is still in use just faults its pages in again.
  const size_t block = std::max<size_t>(page_size(), 64 << 10);
  const auto base = reinterpret_cast<uintptr_t>(bytes_.data());
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const size_t first = std::max(start / block * block, base) - base;
  const size_t last = (start + bytes.size() + block - 1) / block * block - base;
  files::evict(bytes_.subspan(first, std::min(last, bytes_.size()) - first));
}

}  // namespace onnx_opt
