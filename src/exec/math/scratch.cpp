#include "exec/math/scratch.hpp"

#include <vector>

namespace onnx_opt::kernels {
namespace {

/// Larger blocks are rare, and not worth holding for the life of a thread.
constexpr int64_t kLargestKept = int64_t{16} << 20;

/// A stack: scopes nest, so a kernel that runs again gets the same blocks for the same purposes.
thread_local std::vector<Tensor> idle_blocks;

}  // namespace

ScratchBytes::ScratchBytes(int64_t count, int64_t width) {
  const int64_t dims[] = {count, width};
  const int64_t size = element_count(dims);
  if (!idle_blocks.empty()) {
    block_ = std::move(idle_blocks.back());
    idle_blocks.pop_back();
  }
  if (!block_ || block_.size() < size) block_ = Tensor::allocate(DType::UInt8, {size});
  bytes_ = block_.mutable_bytes().data();
}

ScratchBytes::~ScratchBytes() {
  if (block_.size() <= kLargestKept) idle_blocks.push_back(std::move(block_));
}

}  // namespace onnx_opt::kernels
