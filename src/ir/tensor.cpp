#include "ir/tensor.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>

#include "base/invalid_operand.hpp"

namespace onnx_opt {
namespace {

constexpr std::align_val_t kAlignment{64};
// Leaves room to count the bits of the widest element type.
constexpr int64_t kMaxElements = std::numeric_limits<int64_t>::max() / 128;

class HeapStorage : public Storage {
 public:
  explicit HeapStorage(size_t size)
      : data_(static_cast<std::byte*>(::operator new(size, kAlignment))) {}
  ~HeapStorage() override { ::operator delete(data_, kAlignment); }
  std::byte* data() const { return data_; }

 private:
  std::byte* data_;
};

struct StringStorage : Storage {
  std::vector<std::string> strings;
};

struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  explicit BFloat16(double value) {
    const auto wide = std::bit_cast<uint32_t>(static_cast<float>(value));
    const uint32_t to_nearest_even = 0x7FFF + ((wide >> 16) & 1);
    bits = std::isnan(value) ? 0x7FC0 : static_cast<uint16_t>((wide + to_nearest_even) >> 16);
  }
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// Calls `action` with a value of the C++ type that holds an element of `type`.
template <class Action>
auto with_element_type(DType type, const Action& action) {
  // clang-format off
  switch (type) {
    case DType::Float: return action(float{});
    case DType::Double: return action(double{});
    case DType::Float16: return action(_Float16{});
    case DType::BFloat16: return action(BFloat16{});
    case DType::Int8: return action(int8_t{});
    case DType::Int16: return action(int16_t{});
    case DType::Int32: return action(int32_t{});
    case DType::Int64: return action(int64_t{});
    case DType::Bool:
    case DType::UInt8: return action(uint8_t{});
    case DType::UInt16: return action(uint16_t{});
    case DType::UInt32: return action(uint32_t{});
    case DType::UInt64: return action(uint64_t{});
    default: fail<Unsupported>("elements of type {} are not plain numbers", dtype_name(type));
  }
  // clang-format on
}

/// Converts without undefined behaviour: floats saturate, and integers wrap.
template <class To, class From>
To converted(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    return std::isnan(real) ? To{} : static_cast<To>(real);
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <class To>
void read_elements(const Tensor& tensor, int64_t first, std::span<To> into) {
  if (first < 0 || first + std::ssize(into) > tensor.size())
    fail<InvalidOperand>("a tensor of shape {} has no element {}", list_text(tensor.dims()), first);
  with_element_type(tensor.dtype(), [&]<class T>(T element) {
    const std::byte* source = tensor.bytes().data() + first * sizeof(T);
    for (size_t i = 0; i < into.size(); ++i) {
      std::memcpy(&element, source + i * sizeof(T), sizeof(T));
      into[i] = converted<To>(element);
    }
  });
}

template <class From>
Tensor tensor_from(DType type, Ints dims, std::span<const From> values) {
  Tensor tensor = Tensor::allocate(type, std::move(dims));
  if (tensor.size() != std::ssize(values))
    fail("{} values do not fill the shape {}", values.size(), list_text(tensor.dims()));
  with_element_type(type, [&]<class T>(T) {
    std::ranges::transform(values, tensor.mutable_values<T>().begin(), [&](From value) {
      return converted<T>(type == DType::Bool ? From(value != 0) : value);
    });
  });
  return tensor;
}

}  // namespace

int64_t element_count(std::span<const int64_t> dims) {
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; }))
    fail<InvalidOperand>("the shape {} has a negative size", list_text(dims));
  if (std::ranges::count(dims, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t dim : dims) {
    if (count > kMaxElements / dim)
      fail<InvalidOperand>("the shape {} is too large", list_text(dims));
    count *= dim;
  }
  return count;
}

size_t packed_size(DType type, int64_t count) {
  return (static_cast<size_t>(count) * bit_width(type) + 7) / 8;
}

Tensor::Tensor(DType type, Ints dims, std::shared_ptr<const Storage> storage, const std::byte* data)
    : type_(type),
      dims_(std::move(dims)),
      size_(element_count(dims_)),
      storage_(std::move(storage)),
      data_(data) {}

Tensor Tensor::allocate(DType type, Ints dims) {
  const int64_t count = element_count(dims);
  if (type == DType::String) return from_strings(std::move(dims), std::vector<std::string>(count));
  const auto storage = std::make_shared<HeapStorage>(packed_size(type, count));
  return {type, std::move(dims), storage, storage->data()};
}

Tensor Tensor::zeros(DType type, Ints dims) {
  Tensor tensor = allocate(type, std::move(dims));
  std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
  return tensor;
}

Tensor Tensor::from_doubles(DType type, Ints dims, std::span<const double> values) {
  return tensor_from(type, std::move(dims), values);
}

Tensor Tensor::from_ints(DType type, Ints dims, std::span<const int64_t> values) {
  return tensor_from(type, std::move(dims), values);
}

Tensor Tensor::from_strings(Ints dims, std::vector<std::string> values) {
  if (element_count(dims) != std::ssize(values))
    fail("{} strings do not fill the shape {}", values.size(), list_text(dims));
  const auto storage = std::make_shared<StringStorage>();
  storage->strings = std::move(values);
  return {DType::String, std::move(dims), storage,
          reinterpret_cast<const std::byte*>(storage->strings.data())};
}

Tensor Tensor::scalar(DType type, double value) { return from_doubles(type, {}, {&value, 1}); }

Tensor Tensor::list(const Ints& values) {
  return from_ints(DType::Int64, {std::ssize(values)}, values);
}

int64_t Tensor::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank())
    fail<InvalidOperand>("a tensor of shape {} has no axis {}", list_text(dims_), axis);
  return dims_[axis < 0 ? axis + rank() : axis];
}

std::span<const std::string> Tensor::strings() const {
  if (type_ != DType::String) fail("expected strings, not {}", dtype_name(type_));
  return {reinterpret_cast<const std::string*>(data_), static_cast<size_t>(size_)};
}

double Tensor::double_at(int64_t index) const {
  double value = 0;
  read_elements<double>(*this, index, {&value, 1});
  return value;
}

int64_t Tensor::int_at(int64_t index) const {
  int64_t value = 0;
  read_elements<int64_t>(*this, index, {&value, 1});
  return value;
}

std::vector<double> Tensor::to_doubles() const {
  std::vector<double> values(size_);
  read_elements<double>(*this, 0, values);
  return values;
}

Ints Tensor::to_ints() const {
  Ints values(size_);
  read_elements<int64_t>(*this, 0, values);
  return values;
}

bool Tensor::is_uniform() const {
  if (size_ <= 1) return size_ == 1;
  const size_t width = bit_width(type_) / 8;
  return width > 0 && std::memcmp(data_, data_ + width, bytes().size() - width) == 0;
}

Tensor Tensor::reshaped(Ints dims) const {
  if (element_count(dims) != size_)
    fail("cannot reshape {} to {}", list_text(dims_), list_text(dims));
  return {type_, std::move(dims), storage_, data_};
}

Tensor Tensor::aligned() const {
  const size_t alignment = std::clamp(bit_width(type_) / 8, 1, 8);
  return reinterpret_cast<uintptr_t>(data_) % alignment == 0 ? *this : copy();
}

Tensor Tensor::copy() const {
  if (type_ == DType::String) return from_strings(dims_, {strings().begin(), strings().end()});
  Tensor result = allocate(type_, dims_);
  std::ranges::copy(bytes(), result.mutable_bytes().begin());
  return result;
}

void Tensor::release_pages() const {
  if (storage_) storage_->release(bytes());
}

uint64_t Tensor::hash() const {
  uint64_t hash = XXH3_64bits_withSeed(dims_.data(), dims_.size() * sizeof(int64_t),
                                       static_cast<uint64_t>(type_));
  if (type_ != DType::String) return XXH3_64bits_withSeed(data_, bytes().size(), hash);
  for (const std::string& string : strings())
    hash = XXH3_64bits_withSeed(string.data(), string.size(), hash);
  return hash;
}

bool Tensor::operator==(const Tensor& other) const {
  if (type_ != other.type_ || dims_ != other.dims_) return false;
  if (size_ == 0 || data_ == other.data_) return true;
  if (type_ == DType::String) return std::ranges::equal(strings(), other.strings());
  return std::memcmp(data_, other.data_, bytes().size()) == 0;
}

const void* Tensor::checked_data(size_t width, size_t alignment) const {
  const size_t own_width = type_ == DType::String ? sizeof(std::string) : bit_width(type_) / 8;
  if (width != own_width)
    fail("expected elements of {} bytes, not of type {}", width, dtype_name(type_));
  if (size_ > 0 && reinterpret_cast<uintptr_t>(data_) % alignment != 0)
    fail<std::logic_error>("a mapped tensor was read without Tensor::aligned()");
  return data_;
}

}  // namespace onnx_opt
