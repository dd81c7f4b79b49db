#pragma once

// Adds common operators to a patch in the spelling of the model's opset. Each returns its input
// when there is nothing to do.

#include "rewrite/patch.hpp"

namespace onnx_opt {

const Value* emit_cast(Patch& patch, const Value* x, DType to);
/// Always a Reshape, to a constant target that may hold 0 and -1.
const Value* emit_with_dims(Patch& patch, const Value* x, const Ints& dims);
const Value* emit_transpose(Patch& patch, const Value* x, const Ints& permutation);
const Value* emit_squeeze(Patch& patch, const Value* x, const Ints& axes);
const Value* emit_unsqueeze(Patch& patch, const Value* x, const Ints& axes);
const Value* emit_concat(Patch& patch, const Inputs& parts, int64_t axis);
const Value* emit_slice(Patch& patch, const Value* x, int64_t axis, int64_t start, int64_t end);
const Node& emit_split(Patch& patch, const Value* x, int64_t axis, const Ints& sizes);
/// The largest element along `axis`, which is kept with the size 1.
const Value* emit_maximum(Patch& patch, const Value* x, int64_t axis);
/// x * factor, in the type of x.
const Value* emit_scaled(Patch& patch, const Value* x, double factor);

}  // namespace onnx_opt
