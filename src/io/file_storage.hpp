#pragma once

#include <memory>
#include <utility>

#include "ir/tensor.hpp"
#include "os/mapped_file.hpp"

namespace onnx_opt {

/// A mapped file that tensors can point into.
class FileStorage final : public Storage {
 public:
  explicit FileStorage(std::shared_ptr<const MappedFile> file) : file_(std::move(file)) {}

  Bytes bytes() const { return file_->bytes(); }
  bool is_mapped() const override { return true; }
  void release(Bytes bytes) const override { file_->release(bytes); }

 private:
  std::shared_ptr<const MappedFile> file_;
};

}  // namespace onnx_opt
