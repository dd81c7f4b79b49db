#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/tensor.hpp"

namespace onnx_opt::kernels {

constexpr int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }

/// The size of the equal parts, each a multiple of `unit`, into which `count` is split so that none
/// is much larger than `limit`.
constexpr int64_t even_share(int64_t count, int64_t limit, int64_t unit = 1) {
  if (count <= 0) return unit;
  return round_up(divide_up(count, divide_up(count, limit > unit ? limit : unit)), unit);
}

/// A row length of at least `count` that is an odd number of cache lines, so that the rows of a
/// buffer spread over all sets of the cache.
template <class T>
constexpr int64_t spread_stride(int64_t count) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return (divide_up(count, kLine) | 1) * kLine;
}

/// Uninitialized working memory, aligned to 64 bytes. Each thread reuses its blocks, so they are
/// still in its cache, and taking one needs no lock.
class ScratchBytes {
 public:
  ScratchBytes(int64_t count, int64_t width);
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;
  ~ScratchBytes();

 protected:
  void* bytes() const { return bytes_; }

 private:
  Tensor block_;
  void* bytes_;
};

template <class T>
class Scratch : ScratchBytes {
 public:
  explicit Scratch(int64_t count) : ScratchBytes(count, sizeof(T)) {}

  T* data() const { return static_cast<T*>(bytes()); }
};

}  // namespace onnx_opt::kernels
