#include "api/growth_limit.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <utility>

#include "api/option_text.hpp"
#include "base/error.hpp"

namespace onnx_opt {
namespace {

/// More than any disk, and far enough from overflow to add sizes to.
constexpr double kUnlimited = 0x1p60;

constexpr std::array<std::pair<std::string_view, double>, 11> kUnits{{
    {"", 1},
    {"b", 1},
    {"k", 1e3},
    {"kb", 1e3},
    {"kib", 0x1p10},
    {"m", 1e6},
    {"mb", 1e6},
    {"mib", 0x1p20},
    {"g", 1e9},
    {"gb", 1e9},
    {"gib", 0x1p30},
}};

int64_t clamped(double bytes) { return static_cast<int64_t>(std::min(bytes, kUnlimited)); }

}  // namespace

int64_t GrowthLimit::allowance(uint64_t input_bytes) const {
  return clamped(share * static_cast<double>(input_bytes) + static_cast<double>(bytes));
}

GrowthLimit parse_growth_limit(std::string_view source) {
  std::string spelling;
  for (const unsigned char c : source) {
    if (c != ' ') spelling += static_cast<char>(std::tolower(c));
  }
  if (spelling == "unlimited") return {.share = 0, .bytes = clamped(kUnlimited)};

  const size_t digits = std::min(spelling.find_first_not_of("0123456789."), spelling.size());
  const std::string unit = spelling.substr(digits);
  if (const auto number = parse_real(spelling.substr(0, digits))) {
    if (unit == "%") return {.share = *number / 100};
    for (const auto& [name, factor] : kUnits) {
      if (unit == name) return {.share = 0, .bytes = clamped(*number * factor)};
    }
  }
  fail("cannot read the size limit '{}'. Write it like 25%, 64MB or unlimited", source);
}

}  // namespace onnx_opt
