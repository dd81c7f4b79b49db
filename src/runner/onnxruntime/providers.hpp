#pragma once

#include <string_view>

#include "runner/onnxruntime/c_api.hpp"

namespace onnx_opt::ort {

struct Provider {
  /// As --runtime spells it.
  std::string_view name;
  /// As the runtime lists it, less "ExecutionProvider".
  std::string_view listed;
  /// What the runtime appends it by. Empty if it exports a function for this provider alone.
  std::string_view appended;
  /// What to install to get it.
  std::string_view source;
};

inline constexpr std::string_view kDefaultProvider = "cpu";

/// Throws Error.
const Provider& provider_named(std::string_view name);

/// Puts `provider` before the CPU. Throws Error if the library lacks it or cannot start it.
void use_provider(const Api& api, Options* options, const Provider& provider);

}  // namespace onnx_opt::ort
