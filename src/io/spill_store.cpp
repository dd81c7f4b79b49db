#include "io/spill_store.hpp"

#include "io/file_storage.hpp"

namespace onnx_opt {

Tensor SpillStore::store(const Tensor& tensor) {
  // Each spilled tensor is a mapping, and a process may have some 65,000.
  constexpr size_t kSmallestSpill = 128 << 10;
  if (!tensor || tensor.is_mapped() || tensor.dtype() == DType::String) return tensor;
  const Bytes bytes = tensor.bytes();
  if (bytes.size() < kSmallestSpill) return tensor;
  if (bytes.size() <= resident_bytes_left_) {
    resident_bytes_left_ -= bytes.size();
    return tensor;
  }

  if (!file_) file_.emplace(folder_);
  const auto copy = file_->store(bytes);
  if (!copy) return tensor;
  return {tensor.dtype(), tensor.dims(), std::make_shared<FileStorage>(copy), copy->bytes().data()};
}

}  // namespace onnx_opt
