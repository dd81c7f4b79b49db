#pragma once

// Turns a block's Masking back into nodes. A mask here has the block's type, and broadcasts to
// [batch, heads, queries, keys].

#include <functional>

#include "patterns/attention/masking.hpp"

namespace onnx_opt::attention {

/// `operand`, which broadcasts to the scores at `step`, in the shape of a mask.
const Value* emit_aligned(Patch& patch, const Attention& a, const ScoreStep& step,
                          const Value* operand);
/// What `step` makes of `scores`, given its aligned operand. Null scores stand for zeros.
const Value* emit_step(Patch& patch, const Attention& a, const ScoreStep& step,
                       const Value* operand, const Value* scores);
/// What the steps, of which there is at least one, make of zeros.
const Value* emit_mask(Patch& patch, const Attention& a, const Steps& steps);
/// The product of the steps' operands, as a mask. Null if there are none.
const Value* emit_factor(Patch& patch, const Attention& a, const Steps& steps);
/// `mask` with its four axes in another order. Unlike a Reshape, that states none of its sizes, so
/// a mask that is fed with a batch of 1 still broadcasts.
const Value* emit_permuted(Patch& patch, const Value* mask, const Ints& permutation);
/// `mask` without the lowest floats, if the target cannot take them. Low values keep their order.
const Value* emit_capped(Patch& patch, const Value* mask);

/// `mask` with four axes, and with the size of each that is not 1 in `dims`.
const Value* emit_full_matrices(Patch& patch, const Value* mask, const Dims& dims);
/// The smallest [batch, key heads] of a bias that the target's com.microsoft operators get right.
Dims least_bias_axes(const Patch& patch, const Attention& a);
/// The attention_bias of those operators for `queries` queries. The heads of each group follow each
/// other along its rows.
const Value* emit_bias(Patch& patch, const Attention& a, const Value* mask, const Dim& queries);

/// A mask as one row for each of its bands.
struct Bands {
  Dims edges;
  Inputs rows;
};
/// Needs Masking::edges.
Bands emit_bands(Patch& patch, const Attention& a, const Masking& masking);
/// The mask of the queries whose indices are the column `queries`. `cut` may shorten a row of keys.
const Value* emit_from_bands(Patch& patch, const Attention& a, const Bands& bands,
                             const Value* queries,
                             const std::function<const Value*(const Value*)>& cut);

}  // namespace onnx_opt::attention
