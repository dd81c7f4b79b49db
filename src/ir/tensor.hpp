#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/dtype.hpp"

namespace onnx_opt {

using Ints = std::vector<int64_t>;

/// The product of `dims`. Throws Error if one is negative or the product overflows.
int64_t element_count(std::span<const int64_t> dims);
/// Bytes that `count` elements take; types narrower than a byte are packed, as in ONNX files.
size_t packed_size(DType type, int64_t count);

/// Keeps alive the memory that tensors point into: a heap block, a pooled buffer or a mapped file.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  virtual bool is_mapped() const { return false; }
  /// Gives resident pages back to the system. The bytes stay readable.
  virtual void release(std::span<const std::byte> /*bytes*/) const {}
};

/// A dense row-major array. Copies share their bytes, which never change once published.
class Tensor {
 public:
  /// No tensor: an omitted optional input.
  Tensor() = default;
  /// Points into `storage`, at any alignment.
  Tensor(DType type, Ints dims, std::shared_ptr<const Storage> storage, const std::byte* data);

  /// Uninitialized and aligned to 64 bytes.
  static Tensor allocate(DType type, Ints dims);
  static Tensor zeros(DType type, Ints dims);
  /// Rounds to `type`, for which is_plain_number() must hold.
  static Tensor from_doubles(DType type, Ints dims, std::span<const double> values);
  static Tensor from_ints(DType type, Ints dims, std::span<const int64_t> values);
  static Tensor from_strings(Ints dims, std::vector<std::string> values);
  static Tensor scalar(DType type, double value);
  /// A one-dimensional int64 tensor.
  static Tensor list(const Ints& values);

  explicit operator bool() const { return type_ != DType::Undefined; }
  DType dtype() const { return type_; }
  const Ints& dims() const { return dims_; }
  int64_t rank() const { return static_cast<int64_t>(dims_.size()); }
  /// A negative axis counts from the end.
  int64_t dim(int64_t axis) const;
  int64_t size() const { return size_; }

  std::span<const std::byte> bytes() const { return {data_, packed_size(type_, size_)}; }
  std::span<const std::string> strings() const;
  /// The elements, as any T of the right width. A mapped tensor may need aligned() first.
  template <class T>
  std::span<const T> values() const {
    return {static_cast<const T*>(checked_data(sizeof(T), alignof(T))), static_cast<size_t>(size_)};
  }

  /// For filling a tensor that nobody else holds yet.
  std::span<std::byte> mutable_bytes() { return {const_cast<std::byte*>(data_), bytes().size()}; }
  template <class T>
  std::span<T> mutable_values() {
    return {const_cast<T*>(values<T>().data()), static_cast<size_t>(size_)};
  }

  /// One element, at any alignment. Throws Unsupported unless is_plain_number(dtype()).
  double double_at(int64_t index) const;
  int64_t int_at(int64_t index) const;
  std::vector<double> to_doubles() const;
  Ints to_ints() const;
  /// Whether there are elements and all have the same bits.
  bool is_uniform() const;

  /// The same bytes under other dims.
  Tensor reshaped(Ints dims) const;
  /// This tensor if its elements are naturally aligned, otherwise a copy.
  Tensor aligned() const;
  Tensor copy() const;

  const std::shared_ptr<const Storage>& storage() const { return storage_; }
  bool is_mapped() const { return storage_ && storage_->is_mapped(); }
  /// Call after reading a mapped tensor, so that the weights are never all resident at once.
  void release_pages() const;

  /// Of type, dims and content.
  uint64_t hash() const;
  /// Same type, dims and bits.
  bool operator==(const Tensor& other) const;

 private:
  const void* checked_data(size_t width, size_t alignment) const;

  DType type_ = DType::Undefined;
  Ints dims_;
  int64_t size_ = 0;
  std::shared_ptr<const Storage> storage_;
  const std::byte* data_ = nullptr;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
/// A model's inputs or outputs.
using NamedTensors = std::vector<NamedTensor>;

}  // namespace onnx_opt
