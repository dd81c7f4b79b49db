#pragma once

// ONNX Runtime packs a matrix when it loads it, but not a stack of one, and multiplies a single row
// by that faster. Below, `weight` is the transpose of the embedding `table`.

#include "rewrite/rewriter.hpp"

namespace onnx_opt {

/// Whether the pair is the head of a decoder that goes on from a cache, one token at a time.
bool decodes_single_tokens(Rewriter& rewriter, const Value& table, const Value& weight);

/// Single rows are multiplied by a stack of the weight. The lookups read that stack too, so it
/// takes the table's place in memory.
void unpack_head(Rewriter& rewriter, const RewriteName& name, const Value& table,
                 const Value& weight);

/// Undoes that for another target, or for a quantizer, which is to see a table and its transpose.
void look_up_rows_again(Rewriter& rewriter, const RewriteName& name, const Value& weight);

}  // namespace onnx_opt
