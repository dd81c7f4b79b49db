#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace onnx_opt {

/// Element types, numbered as in TensorProto.DataType.
enum class DType : int32_t {
  Undefined = 0,
  Float = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Double = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
};

/// "float32", "int64", ...
std::string_view dtype_name(DType type);
/// Bits per element; 0 for strings and for types this program does not know.
int bit_width(DType type);
bool is_float(DType type);
/// Signed and unsigned integers of any width; not Bool.
bool is_integer(DType type);
bool is_signed(DType type);
/// Bool, integers of 8 bits or more, and floats of 16 bits or more.
bool is_plain_number(DType type);

template <class T>
inline constexpr DType kDTypeOf = DType::Undefined;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::Float;
template <> inline constexpr DType kDTypeOf<double> = DType::Double;
template <> inline constexpr DType kDTypeOf<bool> = DType::Bool;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::Int8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::Int16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::Int32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::Int64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::UInt8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::UInt16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::UInt32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::UInt64;
// clang-format on

}  // namespace onnx_opt
