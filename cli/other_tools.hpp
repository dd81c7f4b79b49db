#pragma once

#include <optional>
#include <string_view>

namespace onnx_opt::cli {

/// For an option of onnxsim or OnnxSlim that we lack: what to do instead, as a sentence.
std::optional<std::string_view> advice_for_foreign_option(std::string_view name);

}  // namespace onnx_opt::cli
