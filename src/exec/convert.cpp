// Every conversion goes through one of three carrier types, a chunk at a time, so the code grows
// with the number of element types and not with its square.

#include "exec/convert.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "exec/thread_pool.hpp"

namespace onnx_opt {
namespace {

/// A multiple of 8, so that no two threads write one byte of a packed type.
constexpr int64_t kChunk = 1024;

/// Calls `body` with a value of the C++ type that stores `type`. False if there is none.
template <class Body>
bool with_stored_type(DType type, const Body& body) {
  // clang-format off
  switch (type) {
    case DType::Float: body(float{}); return true;
    case DType::Double: body(double{}); return true;
    case DType::Float16: body(Eigen::half{}); return true;
    case DType::BFloat16: body(Eigen::bfloat16{}); return true;
    case DType::Int8: body(int8_t{}); return true;
    case DType::Int16: body(int16_t{}); return true;
    case DType::Int32: body(int32_t{}); return true;
    case DType::Int64: body(int64_t{}); return true;
    case DType::UInt8: body(uint8_t{}); return true;
    case DType::UInt16: body(uint16_t{}); return true;
    case DType::UInt32: body(uint32_t{}); return true;
    case DType::UInt64: body(uint64_t{}); return true;
    default: return false;
  }
  // clang-format on
}

template <class To, class From>
To convert_one(From value) {
  if constexpr (!std::is_arithmetic_v<From>) {
    return numeric_cast<To>(static_cast<float>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(value));
  } else {
    return numeric_cast<To>(value);
  }
}

template <class To, class From>
void convert_chunk(const std::byte* __restrict from, To* __restrict to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(static_cast<void*>(&value), from + i * sizeof(From), sizeof(From));
    to[i] = convert_one<To>(value);
  }
}

/// The numbers that the codes of a type of at most 8 bits stand for.
std::array<float, 256> values_of_codes(DType type) {
  if (is_float(type)) return small_float_values(type);
  std::array<float, 256> values{};
  const int codes = 1 << bit_width(type);
  for (int code = 0; code < codes; ++code) {
    const bool negative = type != DType::Bool && is_signed(type) && code >= codes / 2;
    values[code] = type == DType::Bool ? std::min(code, 1) : code - (negative ? codes : 0);
  }
  return values;
}

/// For integers narrower than a byte. ONNX leaves the result open for a float that they cannot
/// hold, and its own reference wraps or gives 0 depending on the version of ml_dtypes.
template <class Real>
void require_in_range(std::span<const Real> values, DType type) {
  const int codes = 1 << bit_width(type);
  const int lowest = is_signed(type) ? -codes / 2 : 0;
  for (const Real value : values) {
    if (value <= lowest - 1 || value >= lowest + codes) {
      fail<Unsupported>("{} is outside the range of {}, so ONNX does not define its conversion",
                        value, dtype_name(type));
    }
  }
}

template <class Carrier>
class Conversion {
 public:
  Conversion(const Tensor& source, Tensor& target, Rounding rounding)
      : from_(source.dtype()),
        to_(target.dtype()),
        input_(source.bytes().data()),
        output_(target.mutable_bytes().data()),
        rounding_(rounding) {
    if (!with_stored_type(from_, [](auto) {})) values_ = values_of_codes(from_);
  }

  void convert(int64_t begin, int64_t count) const {
    if (to_ == kDTypeOf<Carrier>) {
      return load(begin, count, reinterpret_cast<Carrier*>(output_) + begin);
    }
    std::array<Carrier, kChunk> chunk;
    load(begin, count, chunk.data());
    store(chunk.data(), begin, count);
  }

 private:
  void load(int64_t begin, int64_t count, Carrier* chunk) const {
    const bool done = with_stored_type(from_, [&]<class From>(From) {
      convert_chunk<Carrier, From>(input_ + begin * sizeof(From), chunk, count);
    });
    if (done) return;
    const int bits = bit_width(from_);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t bit = (begin + i) * bits;
      const int code = (std::to_integer<int>(input_[bit >> 3]) >> (bit & 7)) & ((1 << bits) - 1);
      chunk[i] = static_cast<Carrier>(values_[code]);
    }
  }

  void store(const Carrier* chunk, int64_t begin, int64_t count) const {
    const bool done = with_stored_type(to_, [&]<class To>(To) {
      convert_chunk<To, Carrier>(reinterpret_cast<const std::byte*>(chunk),
                                 reinterpret_cast<To*>(output_) + begin, count);
    });
    if (done) return;
    const int bits = bit_width(to_);
    const bool to_float = is_float(to_);
    if constexpr (std::is_floating_point_v<Carrier>) {
      if (!to_float && to_ != DType::Bool) require_in_range(std::span(chunk, count), to_);
    }
    for (int64_t i = 0; i < count; ++i) {
      const int code = to_ == DType::Bool ? chunk[i] != 0
                       : to_float ? small_float_code(to_, static_cast<double>(chunk[i]), rounding_)
                                  : numeric_cast<uint8_t>(chunk[i]) & ((1 << bits) - 1);
      const int64_t bit = (begin + i) * bits;
      std::byte& byte = output_[bit >> 3];
      byte = ((bit & 7) == 0 ? std::byte{0} : byte) | static_cast<std::byte>(code << (bit & 7));
    }
  }

  DType from_;
  DType to_;
  const std::byte* input_;
  std::byte* output_;
  Rounding rounding_;
  std::array<float, 256> values_{};
};

template <class Carrier>
void convert_through(const KernelCall& call, const Tensor& source, Tensor& target,
                     Rounding rounding) {
  const Conversion<Carrier> conversion(source, target, rounding);
  const int64_t size = source.size();
  call.threads().parallel_for(
      (size + kChunk - 1) / kChunk, kChunk, [&](int64_t begin, int64_t end) {
        for (int64_t chunk = begin; chunk < end; ++chunk) {
          conversion.convert(chunk * kChunk, std::min(kChunk, size - chunk * kChunk));
        }
      });
}

bool is_real(DType type) { return is_float(type) || is_integer(type) || type == DType::Bool; }

/// Whole numbers are read as such, since a double would round the large ones.
Tensor parse_numbers(const KernelCall& call, const Tensor& strings, bool whole) {
  Tensor numbers = call.allocate(whole ? DType::Int64 : DType::Double, strings.dims());
  size_t index = 0;
  for (const std::string& string : strings.strings()) {
    char* end = nullptr;
    const double number = std::strtod(string.c_str(), &end);
    require(!string.empty() && *end == '\0', "'{}' is not a number", string);
    if (whole) {
      const int64_t exact = std::strtoll(string.c_str(), &end, 10);
      numbers.mutable_values<int64_t>()[index++] =
          *end == '\0' ? exact : numeric_cast<int64_t>(number);
    } else {
      numbers.mutable_values<double>()[index++] = number;
    }
  }
  return numbers;
}

Tensor print_integers(const KernelCall& call, const Tensor& integers) {
  const Tensor wide = converted(call, integers, DType::Int64).aligned();
  std::vector<std::string> strings;
  for (const int64_t number : wide.values<int64_t>()) {
    strings.push_back(integers.dtype() == DType::UInt64
                          ? std::to_string(static_cast<uint64_t>(number))
                          : std::to_string(number));
  }
  return Tensor::from_strings(integers.dims(), std::move(strings));
}

}  // namespace

Tensor converted(const KernelCall& call, const Tensor& source, DType type, Rounding rounding) {
  const DType from = source.dtype();
  if (from == type) return source;
  if (from == DType::String && is_real(type)) {
    return converted(call, parse_numbers(call, source, is_integer(type)), type, rounding);
  }
  // ONNX does not say how many digits a float is printed with, so only integers are.
  if (is_integer(from) && type == DType::String) return print_integers(call, source);
  if (!is_real(from) || !is_real(type)) {
    fail<Unsupported>("{} cannot be converted to {}", dtype_name(from), dtype_name(type));
  }

  Tensor result = call.allocate(type, source.dims());
  if (!is_float(from) && !is_float(type)) {
    convert_through<int64_t>(call, source, result, rounding);
  } else if (from == DType::Double || type == DType::Double) {
    convert_through<double>(call, source, result, rounding);
  } else {
    convert_through<float>(call, source, result, rounding);
  }
  return result;
}

Tensor converted(const KernelCall& call, const Tensor& source, DType type) {
  return converted(call, source, type, {});
}

}  // namespace onnx_opt
