#include "io/spill_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "os/mapped_file.hpp"

namespace onnx_opt {
namespace {

/// Each spilled tensor is a mapping, and a process may have some 65,000.
constexpr size_t kSmallestSpill = 128 << 10;

Descriptor open_nameless_in(const std::string& folder) {
  if (folder.empty()) return Descriptor();
  std::string path = folder + "/.onnx-opt-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

Descriptor open_spill_file(const std::string& folder) {
  const char* from_environment = std::getenv("TMPDIR");
  for (const char* candidate : {folder.c_str(), from_environment, "/var/tmp", "/tmp"}) {
    if (Descriptor file = open_nameless_in(candidate ? candidate : "")) return file;
  }
  return Descriptor();
}

}  // namespace

struct SpillStore::File {
  class Region;

  Descriptor descriptor;
  uint64_t end = 0;

  /// Returns a part's blocks to the file system, where the system can.
  void discard([[maybe_unused]] uint64_t offset, [[maybe_unused]] uint64_t size) const {
#ifdef FALLOC_FL_PUNCH_HOLE
    [[maybe_unused]] const int ignored =
        fallocate(descriptor.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(offset), static_cast<off_t>(size));
#endif
  }
};

/// One tensor's part of the file. Weights that are rewritten again do not pile up on disk.
class SpillStore::File::Region final : public Storage {
 public:
  Region(std::shared_ptr<const File> file, uint64_t offset, size_t size)
      : file_(std::move(file)), offset_(offset), mapping_(file_->descriptor, offset, size) {}
  ~Region() override { file_->discard(offset_, mapping_.bytes().size()); }

  const std::byte* data() const { return mapping_.bytes().data(); }
  bool is_mapped() const override { return true; }
  void release(Bytes bytes) const override { mapping_.release(bytes); }

 private:
  std::shared_ptr<const File> file_;
  uint64_t offset_;
  MappedFile mapping_;
};

SpillStore::SpillStore(std::string folder, uint64_t resident_bytes)
    : folder_(std::move(folder)), resident_bytes_left_(resident_bytes) {}

SpillStore::~SpillStore() = default;

Tensor SpillStore::store(const Tensor& tensor) {
  if (!tensor || tensor.is_mapped() || tensor.dtype() == DType::String) return tensor;
  const Bytes bytes = tensor.bytes();
  if (bytes.size() < kSmallestSpill) return tensor;
  if (bytes.size() <= resident_bytes_left_) {
    resident_bytes_left_ -= bytes.size();
    return tensor;
  }

  if (!file_) file_ = std::make_shared<File>(File{open_spill_file(folder_)});
  const uint64_t offset = file_->end;
  const Descriptor& file = file_->descriptor;
  if (!file || lseek(file.number(), static_cast<off_t>(offset), SEEK_SET) < 0) return tensor;
  if (!file.write_all(bytes)) {
    file_->discard(offset, bytes.size());
    return tensor;
  }
  file_->end += (bytes.size() + page_size() - 1) / page_size() * page_size();
  const auto region = std::make_shared<File::Region>(file_, offset, bytes.size());
  return {tensor.dtype(), tensor.dims(), region, region->data()};
}

}  // namespace onnx_opt
