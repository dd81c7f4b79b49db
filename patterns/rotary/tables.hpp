#pragma once

#include "rewrite/patch.hpp"

namespace onnx_opt::rotary {

/// Exported tables hold each angle twice along their last axis, and the fused operators read it
/// once. Computes `table` again without the copies; null unless they are provably copies.
const Value* emit_undoubled(Patch& patch, const Value& table, bool interleaved);

}  // namespace onnx_opt::rotary
