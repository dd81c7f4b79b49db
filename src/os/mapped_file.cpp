#include "os/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"

namespace onnx_opt {

size_t page_size() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.number(), &status) != 0) fail("{}", system_error_text());
  if (S_ISDIR(status.st_mode)) fail("it is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("it is a pipe or a device, not a regular file");
  return std::make_shared<MappedFile>(file, 0, status.st_size);
}

MappedFile::MappedFile(const Descriptor& file, uint64_t offset, size_t size) {
  if (size == 0) return;
  void* start =
      mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), static_cast<off_t>(offset));
  if (start == MAP_FAILED) fail("it cannot be mapped into memory: {}", system_error_text());
  bytes_ = {static_cast<const std::byte*>(start), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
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
  const Bytes pages = bytes_.subspan(first, std::min(last, bytes_.size()) - first);
  madvise(const_cast<std::byte*>(pages.data()), pages.size(), MADV_DONTNEED);
}

}  // namespace onnx_opt
