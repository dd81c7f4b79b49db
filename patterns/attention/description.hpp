#pragma once

// One neutral description of an attention block, whoever exported it. The emitters read only this.

#include <array>
#include <optional>

#include "patterns/attention/softmax_block.hpp"
#include "shape/view.hpp"

namespace onnx_opt::attention {

/// Queries, keys or values, as [batch, heads, length, head size].
struct Operand {
  /// What the product reads.
  const Value* value = nullptr;
  /// Whether `value` has the length on its last axis.
  bool swapped = false;
  /// The shape that the product broadcasts it to, once the last two axes are in order.
  Dims broadcast;
  Dims dims;
  /// How many neighbouring heads are copies of one; `dims` counts them once.
  int64_t copies = 1;

  /// Absent if the heads cannot be told apart in the source that `through` leads to.
  std::optional<View> traced(const Through& through) const;
  /// From the earliest source that holds this operand and nothing else.
  View view(bool through_scales) const;
};

/// Keys and values of earlier tokens, which a Concat puts in front of the new ones.
struct Cache {
  const Node* key_concat;
  const Node* value_concat;
  Operand new_key;
  Operand new_value;
};

struct Attention {
  SoftmaxBlock block;
  Dim batch, query_length, key_length;
  int64_t heads = 1;
  /// Query heads for each head of keys and values.
  int64_t group = 1;
  int64_t head_size = 0;
  int64_t value_head_size = 0;
  Operand query, key, value;
  std::optional<Cache> cache;
  /// Whether all of the block is [batch, heads, ...]. Then an operand may have a batch of its own,
  /// which is broadcast to `batch`.
  bool has_batch_axis = false;
  /// The widest type among the operands and the masks, in which the fused operator computes.
  DType type = DType::Float;

  /// Whether a fused operator may read the projections' inputs in place of the operands.
  bool takes_projections = true;
  /// Whether the scale is to be applied to the queries, so that the operator's own is 1.
  bool scales_queries = false;

  int64_t key_heads() const { return heads / group; }
  Dims context_dims() const { return {batch, heads, query_length, value_head_size}; }
  /// One of these is 0 if there are no queries or no keys.
  Dims token_counts() const {
    return {batch, query_length, cache || query_length == key_length ? 1 : key_length};
  }
  bool needs_casts() const {
    return query.value->dtype != type || key.value->dtype != type || value.value->dtype != type;
  }
};

/// Throws Declined if the operands do not line up.
Attention describe(SoftmaxBlock block);

}  // namespace onnx_opt::attention
