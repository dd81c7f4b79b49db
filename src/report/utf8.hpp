#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

namespace onnx_opt {

struct Character {
  /// The first byte if the character is not valid.
  char32_t code = 0;
  size_t length = 1;
  bool is_valid = true;
};

/// `bytes` must not be empty. Overlong forms and surrogates are not valid.
inline Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return {lead};
  const Character stray{lead, 1, false};
  if (length < 2 || length > std::min<size_t>(4, bytes.size())) return stray;
  char32_t code = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return stray;
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code < kSmallest[length] || code > 0x10ffff || is_surrogate ? stray
                                                                     : Character{code, length};
}

}  // namespace onnx_opt
