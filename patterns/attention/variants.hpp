#pragma once

// Well-known kinds of attention, told by their parts. They are counted under their own names.

#include "patterns/attention/masking.hpp"

namespace onnx_opt::attention {

/// Unmasked self-attention whose tokens are the pixels of a channels-first feature map.
bool is_vae_attention(const Attention& a, const Masking& masking);
/// A decoder's self-attention without rotary embedding: it has a cache, or hides the future.
bool is_gpt_attention(const Attention& a, const Masking& masking);

}  // namespace onnx_opt::attention
