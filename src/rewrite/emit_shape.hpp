#pragma once

// Turns symbolic sizes back into nodes: the fewest that will do, reading the axes of graph inputs
// where possible, and the same nodes for the same sizes, so that they are shared. Each returns null
// if a size cannot be computed where the patch's root is.

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// A one-dimensional int64 tensor.
const Value* emit_dims(Patch& patch, const Dims& dims);
/// An int64 scalar.
const Value* emit_dim(Patch& patch, const Dim& dim);
/// `x` reshaped to `dims`, with a constant target where that is exact for empty tensors too.
/// Returns `x` itself if it has that shape.
const Value* emit_reshape(Patch& patch, const Value* x, const Dims& dims);
/// Whether emit_reshape would need no run-time arithmetic.
bool has_constant_target(const Dims& from, const Dims& to);

}  // namespace onnx_opt
