#pragma once

// A mask that is computed from a padding mask and from causal or sliding-window ones falls into
// bands between diagonals. Within a band, its elements depend on the column but not on the row, so
// one row for each band describes a mask of any length.

#include <optional>

#include "rewrite/patch.hpp"

namespace onnx_opt {

/// The edges between the bands, as in Diagonals. None if all rows are equal.
std::optional<Dims> band_edges(const Value& mask);

/// What `mask` holds in the band after the first `band` of `edges`, which include its own. The
/// result has one row at most, and may have 1 for any size along which it does not vary.
const Value* emit_band(Patch& patch, const Value& mask, const Dims& edges, size_t band);

}  // namespace onnx_opt
