#include "exec/buffer_pool.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <new>

#include "base/error.hpp"

namespace onnx_opt {
namespace {

constexpr std::align_val_t kAlignment{64};
/// Below this size the system allocator is as good as a pool.
constexpr size_t kMinPooledBytes = 4096;

struct Free {
  void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
};

struct Buffer {
  std::unique_ptr<std::byte, Free> data;
  size_t size = 0;
};

}  // namespace

/// The idle buffers.
class BufferPool::Shelf {
 public:
  explicit Shelf(size_t max_idle_bytes) : max_idle_bytes_(max_idle_bytes) {}

  Buffer take(size_t size) {
    const std::lock_guard lock(mutex_);
    const auto fit = idle_.lower_bound(size);
    Buffer buffer = fit != idle_.end() && fit->first / 2 <= size ? remove(fit) : make(size);
    lent_bytes_ += buffer.size;
    peak_bytes_ = std::max(peak_bytes_, lent_bytes_);
    peak_since_mark_ = std::max(peak_since_mark_, lent_bytes_);
    return buffer;
  }

  void give_back(Buffer buffer) {
    const std::lock_guard lock(mutex_);
    lent_bytes_ -= buffer.size;
    if (buffer.size > max_idle_bytes_ - idle_bytes_) return;
    idle_bytes_ += buffer.size;
    // Ahead of its equals, since the latest one is the warmest.
    const size_t size = buffer.size;
    idle_.emplace_hint(idle_.lower_bound(size), size, std::move(buffer));
  }

  void mark() {
    const std::lock_guard lock(mutex_);
    marked_bytes_ = peak_since_mark_ = lent_bytes_;
  }

  size_t rise_since_mark() {
    const std::lock_guard lock(mutex_);
    return peak_since_mark_ - marked_bytes_;
  }

 private:
  using Idle = std::multimap<size_t, Buffer>;

  Buffer remove(Idle::iterator position) {
    idle_bytes_ -= position->first;
    return std::move(idle_.extract(position).mapped());
  }

  /// Sizes that keep growing, as a cache's do, would leave a trail of buffers that fit nothing.
  Buffer make(size_t size) {
    while (idle_bytes_ > 2 * peak_bytes_) remove(idle_.begin());
    return {
        std::unique_ptr<std::byte, Free>(static_cast<std::byte*>(::operator new(size, kAlignment))),
        size};
  }

  std::mutex mutex_;
  Idle idle_;
  size_t max_idle_bytes_;
  size_t idle_bytes_ = 0;
  size_t lent_bytes_ = 0;
  size_t peak_bytes_ = 0;
  size_t marked_bytes_ = 0;
  size_t peak_since_mark_ = 0;
};

class BufferPool::Loan final : public Storage {
 public:
  Loan(const std::shared_ptr<Shelf>& shelf, size_t size)
      : shelf_(shelf), buffer_(shelf->take(size)) {}
  ~Loan() override {
    if (const auto shelf = shelf_.lock()) shelf->give_back(std::move(buffer_));
  }

  const std::byte* data() const { return buffer_.data.get(); }

 private:
  std::weak_ptr<Shelf> shelf_;
  Buffer buffer_;
};

BufferPool::BufferPool(size_t max_tensor_bytes, size_t max_idle_bytes)
    : max_tensor_bytes_(max_tensor_bytes), shelf_(std::make_shared<Shelf>(max_idle_bytes)) {}

void BufferPool::check_size(DType type, const Ints& dims) const {
  const int bits = type == DType::String ? 8 * sizeof(std::string) : bit_width(type);
  if (bits == 0) fail<Unsupported>("element type {} is not supported", static_cast<int>(type));
  if (static_cast<double>(element_count(dims)) * bits / 8 >
      static_cast<double>(max_tensor_bytes_)) {
    fail("a {} tensor of shape {} is over the limit of {} bytes", dtype_name(type), list_text(dims),
         max_tensor_bytes_);
  }
}

void BufferPool::mark() { shelf_->mark(); }

size_t BufferPool::rise_since_mark() const { return shelf_->rise_since_mark(); }

Tensor BufferPool::allocate(DType type, Ints dims) {
  if (type == DType::String) fail<Unsupported>("string results are not supported");
  check_size(type, dims);
  const size_t size = packed_size(type, element_count(dims));
  if (size < kMinPooledBytes) return Tensor::allocate(type, std::move(dims));
  auto loan = std::make_shared<Loan>(shelf_, size);
  const std::byte* data = loan->data();
  return {type, std::move(dims), std::move(loan), data};
}

}  // namespace onnx_opt
