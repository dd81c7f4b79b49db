#pragma once

#include <optional>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// Objects to a patch whose constants overflow or underflow their element type, be they given as
/// numbers or stated as nodes for folding to compute.
std::optional<Outcome> range_objection(const PatchContent& patch);

}  // namespace onnx_opt
