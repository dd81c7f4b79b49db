#pragma once

#include "ops/slice.hpp"
#include "rewrite/patch.hpp"
#include "shape/section.hpp"

namespace onnx_opt {

const Value* emit_ranges(Patch& patch, const Value* x, const ops::AxisRanges& ranges);
/// Null if the bounds are no constant distance from either end of the axis.
const Value* emit_section(Patch& patch, const Section& section);

}  // namespace onnx_opt
