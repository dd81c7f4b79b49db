#pragma once

#include "ir/model.hpp"
#include "rewrite/journal.hpp"

namespace onnx_opt {

/// Adds to the near misses the attention blocks in `output` that --only or --skip kept the rule
/// from looking at.
void note_untried_attention(const Model& output, Journal& journal);

}  // namespace onnx_opt
