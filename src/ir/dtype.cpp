#include "ir/dtype.hpp"

#include <array>

namespace onnx_opt {
namespace {

enum class Family { Other, Signed, Unsigned, Float };

struct Traits {
  std::string_view name;
  int bits;
  Family family;
};

// Indexed by DType.
constexpr std::array<Traits, 27> kTraits = {{
    {"undefined", 0, Family::Other},      {"float32", 32, Family::Float},
    {"uint8", 8, Family::Unsigned},       {"int8", 8, Family::Signed},
    {"uint16", 16, Family::Unsigned},     {"int16", 16, Family::Signed},
    {"int32", 32, Family::Signed},        {"int64", 64, Family::Signed},
    {"string", 0, Family::Other},         {"bool", 8, Family::Other},
    {"float16", 16, Family::Float},       {"float64", 64, Family::Float},
    {"uint32", 32, Family::Unsigned},     {"uint64", 64, Family::Unsigned},
    {"complex64", 64, Family::Other},     {"complex128", 128, Family::Other},
    {"bfloat16", 16, Family::Float},      {"float8e4m3fn", 8, Family::Float},
    {"float8e4m3fnuz", 8, Family::Float}, {"float8e5m2", 8, Family::Float},
    {"float8e5m2fnuz", 8, Family::Float}, {"uint4", 4, Family::Unsigned},
    {"int4", 4, Family::Signed},          {"float4e2m1", 4, Family::Float},
    {"float8e8m0", 8, Family::Float},     {"uint2", 2, Family::Unsigned},
    {"int2", 2, Family::Signed},
}};

const Traits& traits_of(DType type) {
  const auto index = static_cast<size_t>(type);
  return kTraits[index < kTraits.size() ? index : 0];
}

}  // namespace

std::string_view dtype_name(DType type) { return traits_of(type).name; }

int bit_width(DType type) { return traits_of(type).bits; }

bool is_float(DType type) { return traits_of(type).family == Family::Float; }

bool is_integer(DType type) {
  const Family family = traits_of(type).family;
  return family == Family::Signed || family == Family::Unsigned;
}

bool is_signed(DType type) { return traits_of(type).family == Family::Signed || is_float(type); }

bool is_plain_number(DType type) {
  return type == DType::Bool || (is_integer(type) && bit_width(type) >= 8) ||
         (is_float(type) && bit_width(type) >= 16);
}

}  // namespace onnx_opt
