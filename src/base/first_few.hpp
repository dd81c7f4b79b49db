#pragma once

#include <span>
#include <string>

#include "base/text.hpp"

namespace onnx_opt {

/// "a, b, c and 12 more"
inline std::string first_few(std::span<const std::string> items) {
  constexpr size_t kListed = 3;
  if (items.size() <= kListed) return join(items, ", ");
  return text("{} and {} more", join(items.first(kListed), ", "), items.size() - kListed);
}

}  // namespace onnx_opt
