#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace onnx_opt {

/// The one of `known` that `name` is most likely a misspelling or a part of, if any is near.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> known);

/// The sentence that follows "there is no such name": the nearest of `known`, or else a list.
std::string name_advice(std::string_view name, std::span<const std::string> known);

}  // namespace onnx_opt
