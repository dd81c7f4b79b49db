#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "os/descriptor.hpp"

namespace onnx_opt {

/// A read-only view of a file, whose pages are loaded on use and can be given back.
class MappedFile {
 public:
  /// Throws Error with the bare cause, for the caller to put the file's name and role before.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  /// `offset` is a multiple of the page size.
  MappedFile(const Descriptor& file, uint64_t offset, size_t size);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  Bytes bytes() const { return bytes_; }
  /// Gives resident pages back to the system. The bytes stay readable.
  void release(Bytes bytes) const;

 private:
  Bytes bytes_;
};

size_t page_size();

}  // namespace onnx_opt
