#pragma once

#include <optional>
#include <string_view>

#include "os/descriptor.hpp"

namespace onnx_opt {

bool is_lfs_pointer(Bytes file);

/// For a file that turned out to be no ONNX model: what it is instead and what to do about it, if
/// it is of a kind that people mistake for one.
std::optional<std::string_view> describe_foreign_file(Bytes file);

}  // namespace onnx_opt
