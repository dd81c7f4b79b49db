#pragma once

#include <cstddef>
#include <memory>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// Hands out tensors whose memory comes back for reuse when their last copy dies. Reused memory is
/// warm in the cache and costs no page faults. Tensors may outlive the pool.
class BufferPool {
 public:
  /// Unused memory beyond `max_idle_bytes` goes back to the system.
  BufferPool(size_t max_tensor_bytes, size_t max_idle_bytes);

  /// Uninitialized and aligned to 64 bytes. Throws Error above the size limit.
  Tensor allocate(DType type, Ints dims);
  /// Throws Error if such a tensor would be above the size limit.
  void check_size(DType type, const Ints& dims) const;

  void mark();
  /// How far the bytes in use have risen above their level at the last mark().
  size_t rise_since_mark() const;

 private:
  class Shelf;
  class Loan;

  size_t max_tensor_bytes_;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace onnx_opt
