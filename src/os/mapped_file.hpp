#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "ir/tensor.hpp"
#include "os/descriptor.hpp"

namespace onnx_opt {

/// A read-only view of a file, whose pages are loaded on use and can be given back.
class MappedFile final : public Storage {
 public:
  /// Throws Error with the bare cause, for the caller to put the file's name and role before.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  /// `offset` is a multiple of the page size.
  MappedFile(const Descriptor& file, uint64_t offset, size_t size);
  ~MappedFile() override;

  Bytes bytes() const { return bytes_; }
  bool is_mapped() const override { return true; }
  void release(Bytes bytes) const override;

 private:
  Bytes bytes_;
};

size_t page_size();

}  // namespace onnx_opt
