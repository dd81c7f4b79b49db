#pragma once

#include <limits>
#include <vector>

#include "exec/kernels/attention/heads.hpp"

namespace onnx_opt::kernels {

/// Which keys the queries of one batch item see.
struct KeyRange {
  /// Keys from here on take no part.
  int64_t count;
  /// Under a causal mask, query i sees the keys up to past + i.
  int64_t past;
};

enum class ScoreStage { Product, Capped, Masked, Probabilities };

/// result = softmax(softcap(scale * query key^T) + bias + padding) value, in checked operands.
/// Every attention operator is a way to fill this in.
template <class T>
struct Attention {
  Heads<const T> query;
  /// Adjacent query heads share one of these heads.
  Heads<const T> key;
  Heads<const T> value;
  Heads<T> result;
  T scale = 1;
  /// 0 for none.
  float softcap = 0;
  /// Optional terms, as [batch][heads][queries][keys].
  Heads<const T> bias;
  Heads<const T> padding;
  /// One for each batch item.
  std::vector<KeyRange> ranges;
  bool causal = false;
  /// How many keys after its own a query sees, in spite of the causal mask.
  int64_t ahead = 0;
  /// Whether a query whose scores are all -inf gives zeros, and not NaN.
  bool zeroes_hidden_rows = false;
  /// What stands for `padding` at the keys that a causal mask hides. It matters if all others are
  /// masked too: the lowest finite number then shares the weight with them, and -inf takes none.
  T future = -std::numeric_limits<T>::infinity();
  /// If positive, a query sees only this many keys, counting back from its own.
  int64_t window = 0;
  /// Optional: for each head, the score of an extra key whose value is zero.
  const T* sinks = nullptr;
  /// Optional: receives all scores at `stage`.
  Heads<T> scores;
  ScoreStage stage = ScoreStage::Product;
};

/// Works in tiles with an online softmax, so its memory is linear in the sequence, and skips the
/// tiles whose keys are all masked.
template <class T>
void attend(const KernelCall& call, const Attention<T>& attention);

/// Throws Error unless the queries, keys and values fit each other.
template <class T>
void check_heads(const Attention<T>& attention);

/// Fills `present` with the first `ranges[item].past` rows of `past`, then `fresh`, then zeros.
template <class T>
void extend_cache(const KernelCall& call, const Heads<const T>& past, const Heads<const T>& fresh,
                  const std::vector<KeyRange>& ranges, const Heads<T>& present);

/// Input `index` as a cache for `fresh`: [batch, heads, any length, size]. Empty if it is omitted.
template <class T>
Heads<const T> past_input(const KernelCall& call, size_t index, const Heads<const T>& fresh) {
  const Tensor& past = call.optional_input(index);
  if (!past) return {};
  require_rank(past, 4, "the past");
  require_dims(past, {fresh.batch, fresh.heads, past.dim(2), fresh.size}, "the past");
  return Heads<const T>::head_major(elements<T>(past), past.dims());
}

/// Makes output `index`, of `length` rows, as extend_cache() does, and returns a view of it.
template <class T>
Heads<const T> present_output(KernelCall& call, size_t index, const Heads<const T>& past,
                              const Heads<const T>& fresh, const std::vector<KeyRange>& ranges,
                              int64_t length) {
  const Ints dims = {fresh.batch, fresh.heads, length, fresh.size};
  const auto present = Heads<T>::head_major(make_output<T>(call, index, dims), dims);
  extend_cache(call, past, fresh, ranges, present);
  return present.read_only();
}

/// A term of the scores, which must broadcast to `dims` and be dense along the keys.
template <class T>
Heads<const T> score_term(const Tensor& term, const Ints& dims) {
  const Ints strides = broadcast_strides(term.dims(), dims);
  return {elements<T>(term), dims[0],    dims[1],    dims[2],
          dims[3],           strides[0], strides[1], strides[2]};
}

}  // namespace onnx_opt::kernels
