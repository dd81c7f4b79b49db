#include "exec/small_floats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.hpp"

namespace onnx_opt {
namespace {

constexpr int kNone = -1;

struct Format {
  int mantissa_bits;
  int bias;
  int sign_bit;
  /// The code of the largest finite number.
  int largest;
  int infinity;
  int nan;

  /// The "UZ" types spend the code of negative zero on NaN.
  bool has_negative_zero() const { return nan != sign_bit; }
};

Format format_of(DType type) {
  switch (type) {
    case DType::Float8E4M3FN:
      return {3, 7, 0x80, 0x7E, kNone, 0x7F};
    case DType::Float8E4M3FNUZ:
      return {3, 8, 0x80, 0x7F, kNone, 0x80};
    case DType::Float8E5M2:
      return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
    case DType::Float8E5M2FNUZ:
      return {2, 16, 0x80, 0x7F, kNone, 0x80};
    case DType::Float4E2M1:
      return {1, 1, 0x08, 0x07, kNone, kNone};
    default:
      fail<Unsupported>("{} elements are not supported", dtype_name(type));
  }
}

float decode(const Format& format, int code) {
  const float sign = (code & format.sign_bit) != 0 ? -1 : 1;
  const int magnitude = code & (format.sign_bit - 1);
  if (magnitude == format.infinity) return sign * std::numeric_limits<float>::infinity();
  if (code == format.nan || magnitude > format.largest) return std::nanf("");
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  const int significand = magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign *
         std::ldexp(static_cast<float>(significand), exponent - format.bias - format.mantissa_bits);
}

int encode(const Format& format, double value, bool saturate) {
  const int sign = std::signbit(value) ? format.sign_bit : 0;
  if (std::isnan(value)) return format.nan == kNone ? format.sign_bit - sign : format.nan | sign;

  // Past every format's range, and small enough for the arithmetic below.
  constexpr double kHuge = 1e6;
  const double size = std::min(std::abs(value), kHuge);
  const int exponent = size == 0 ? 1 : std::max(std::ilogb(size) + format.bias, 1);
  const double significand = std::ldexp(size, format.bias + format.mantissa_bits - exponent);
  // A significand that rounds up to the next power of two carries into the exponent by itself.
  const int magnitude =
      ((exponent - 1) << format.mantissa_bits) + static_cast<int>(std::nearbyint(significand));
  if (magnitude == 0 && !format.has_negative_zero()) return 0;
  if (magnitude <= format.largest) return sign | magnitude;
  if (saturate || format.nan == kNone) return sign | format.largest;
  return sign | (format.infinity != kNone ? format.infinity : format.nan);
}

// float8e8m0 is a bare exponent: no sign, no zero, and NaN as its last code.
constexpr int kExponentBias = 127;
constexpr int kExponentNan = 255;

int encode_exponent(double value, Rounding rounding) {
  if (std::isnan(value)) return kExponentNan;
  const double size = std::clamp(std::abs(value), 1e-60, 1e60);
  const int exponent = std::ilogb(size);
  const double significand = std::ldexp(size, -exponent);
  const bool up = rounding.direction == Rounding::Direction::Up        ? significand > 1
                  : rounding.direction == Rounding::Direction::Nearest ? significand >= 1.5
                                                                       : false;
  const int code = exponent + kExponentBias + (up ? 1 : 0);
  const int in_range = std::clamp(code, 0, kExponentNan - 1);
  return code == in_range || rounding.saturate ? in_range : kExponentNan;
}

}  // namespace

std::array<float, 256> small_float_values(DType type) {
  std::array<float, 256> values{};
  for (int code = 0; code < 256; ++code) {
    if (type != DType::Float8E8M0) {
      values[code] = decode(format_of(type), code);
    } else {
      values[code] = code == kExponentNan ? std::nanf("") : std::ldexp(1.0F, code - kExponentBias);
    }
  }
  return values;
}

uint8_t small_float_code(DType type, double value, Rounding rounding) {
  if (type == DType::Float8E8M0) return encode_exponent(value, rounding);
  return encode(format_of(type), value, rounding.saturate);
}

}  // namespace onnx_opt
