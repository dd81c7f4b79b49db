// Normalization, recurrent and attention layers, standard and ONNX Runtime's.

#include <algorithm>

#include "ops/reduction.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

void channel_normalization(Inference& in) {
  same_shape(in);
  if (in.rank(0) >= 2 && in.has_shape(1) && in.rank(1) == 1) in.equal(in.dim(0, 1), in.dim(1, 0));
  for (size_t index = 1; index < in.node().outputs().size(); ++index) {
    in.out(index).dtype = in.dtype(3);
    if (in.has_shape(3)) in.out(index).shape = in.shape(3);
  }
}

void group_normalization(Inference& in) {
  same_shape(in);
  in.divide(in.dim(0, 1), in.node().int_attr("num_groups", 1));
}

void statistics_types(Inference& in) {
  in.out(1).dtype = in.out(2).dtype = type_attribute(in.node(), "stash_type", DType::Float);
}

void rms_types(Inference& in) {
  statistics_types(in);
  has_type_of<1>(in);
}

void layer_normalization(Inference& in) {
  same_shape(in);
  Dims statistics = in.shape(0);
  const int64_t axis = ops::read_normalized_axes(in.operands()).begin;
  // Runtimes also take a scale that lists the numbers of several axes flat.
  if (in.has_shape(1) && product(in.shape(1)) != product(std::span(statistics).subspan(axis)))
    in.check_parameter(1, in.shape(0));
  std::fill(statistics.begin() + axis, statistics.end(), 1);
  in.out(1).shape = in.out(2).shape = statistics;
}

void skip_layer_normalization(Inference& in) { in.out(0).shape = in.out(3).shape = in.shape(0); }

void embed_layer_normalization(Inference& in) {
  in.out(0) = in.out(2) = {is_integer(in.dtype(2)) ? DType::Float : in.dtype(2)};
  in.out(1) = {DType::Int32};
  if (!in.has_shape(0) || !in.has_shape(2)) return;
  in.out(0).shape = in.out(2).shape = {in.dim(0, 0), in.dim(0, 1), in.dim(2, 1)};
  in.out(1).shape = {in.dim(0, 0)};
}

void recurrent(Inference& in) {
  const Node& node = in.node();
  const bool batch_first = node.int_attr("layout", 0) != 0;
  const Dim& steps = in.dim(0, batch_first ? 1 : 0);
  Dim batch = in.dim(0, batch_first ? 0 : 1);
  for (const size_t state : {5, 6}) {
    if (in.has_shape(state)) batch = in.equal(batch, in.dim(state, batch_first ? 0 : 1));
  }
  // The quantized LSTM stores its weights transposed.
  const int64_t input_axis = has_trait(node, Trait::Recurrent) ? 2 : 1;
  if (in.has_shape(1)) in.equal(in.dim(0, 2), in.dim(1, input_axis));
  const Dim directions = node.string_attr("direction", "forward") == "bidirectional" ? 2 : 1;
  const Dim hidden =
      node.find_attribute("hidden_size") ? node.int_attr("hidden_size", 0) : in.dim(2, -1);
  in.out(0).shape =
      batch_first ? Dims{batch, steps, directions, hidden} : Dims{steps, directions, batch, hidden};
  in.out(1).shape = in.out(2).shape =
      batch_first ? Dims{batch, directions, hidden} : Dims{directions, batch, hidden};
}

/// An operand of attention as [batch, heads, length, head size], from either of its layouts.
Dims split_heads(const Inference& in, size_t index, int64_t heads) {
  if (in.rank(index) == 4) return in.shape(index);
  return {in.dim(index, 0), heads, in.dim(index, 1), in.divide(in.dim(index, 2), heads)};
}

/// The cache that results from appending `fresh` to input `past`, if there is one.
std::optional<Dims> appended(const Inference& in, Dims fresh, size_t past) {
  if (!in.has_input(past)) return fresh;
  if (!in.has_shape(past)) return std::nullopt;
  fresh[0] = in.equal(fresh[0], in.dim(past, 0));
  fresh[2] = fresh[2] + in.dim(past, 2);
  return fresh;
}

/// Sets the caches, results 1 and 2, and returns [batch, query heads, length, value head size].
Dims attend(Inference& in, int64_t query_heads, int64_t key_heads, size_t past_key) {
  Dims query = split_heads(in, 0, query_heads);
  const Dims key = split_heads(in, 1, key_heads);
  const Dims value = split_heads(in, 2, key_heads);
  query[0] = in.equal(in.equal(query[0], key[0]), value[0]);
  in.equal(key[2], value[2]);
  if (in.has_shape(past_key) && in.has_shape(past_key + 1)) {
    in.equal(in.dim(past_key, 2), in.dim(past_key + 1, 2));
  }
  in.out(1).shape = appended(in, key, past_key);
  in.out(2).shape = appended(in, value, past_key + 1);
  if (in.out(1).shape) in.out(3).shape = {query[0], query[1], query[2], (*in.out(1).shape)[2]};
  query[3] = value[3];
  return query;
}

Dims merge_heads(const Dims& shape) { return {shape[0], shape[2], shape[1] * shape[3]}; }

void standard_attention(Inference& in) {
  const Dims result =
      attend(in, in.node().int_attr("q_num_heads", 0), in.node().int_attr("kv_num_heads", 0), 4);
  in.out(0).shape = in.rank(0) == 4 ? result : merge_heads(result);
}

void standard_attention_types(Inference& in) { in.out(2).dtype = in.dtype(2); }

void multi_head_attention(Inference& in) {
  constexpr size_t kPastSequenceLength = 8;
  if (in.rank(0) != 3 || in.rank(1) > 4) return;
  const int64_t heads = in.node().int_attr("num_heads", 0);
  in.out(0).shape = merge_heads(attend(in, heads, heads, 6));
  // With that input, the cache is a buffer of fixed size.
  if (!in.has_input(kPastSequenceLength)) return;
  for (const size_t index : {1, 2, 3}) in.out(index).shape.reset();
}

void group_query_attention(Inference& in) {
  const int64_t heads = in.node().int_attr("num_heads", 0);
  const int64_t key_heads = in.node().int_attr("kv_num_heads", 0);
  const bool is_packed = !in.has_input(1);
  const Dim head_size = in.divide(in.dim(0, 2), is_packed ? heads + Dim(key_heads) * 2 : heads);
  in.out(0).shape = {in.dim(0, 0), in.dim(0, 1), head_size * heads};
  // The cache may be a buffer that is longer than the total length.
  const auto total = in.scalar(6);
  std::optional<Dim> length = total;
  if (in.has_input(3)) {
    length = total && in.has_shape(3) ? std::optional(max_of(*total, in.dim(3, 2))) : std::nullopt;
  }
  in.out(1).shape =
      in.out(2).shape = {in.dim(0, 0), key_heads, length ? *length : in.unknown(2, 1), head_size};
}

template <size_t kPast>
void packed_attention(Inference& in) {
  const Node& node = in.node();
  const Ints widths = node.ints_attr("qkv_hidden_sizes");
  const Dim width = widths.empty() ? in.divide(in.dim(1, 1), 3) : widths.at(2);
  in.out(0).shape = {in.dim(0, 0), in.dim(0, 1), width};
  if (in.has_input(kPast) && !in.has_shape(kPast)) return;
  const int64_t heads = node.int_attr("num_heads", 0);
  Dim length = in.dim(0, 1);
  if (in.has_input(kPast)) {
    in.equal(in.dim(0, 0), in.dim(kPast, 1));
    const bool shares_buffer = node.int_attr("past_present_share_buffer", 0) != 0;
    length = in.dim(kPast, 3) + (shares_buffer ? 0 : length);
  }
  in.out(1).shape = {2, in.dim(0, 0), heads, length, in.divide(width, heads)};
}

void float_types(Inference& in) { in.out(0).dtype = in.out(1).dtype = DType::Float; }

constexpr ShapeRule kRules[] = {
    {Trait::NormalizesChannels, channel_normalization},
    {"GroupNormalization", group_normalization},
    {"LayerNormalization", layer_normalization, 1, statistics_types},
    {Trait::NormalizesRows, layer_normalization, 1, rms_types},
    {"com.microsoft.SkipLayerNormalization", skip_layer_normalization, 1, statistics_types},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_normalization, 1,
     statistics_types},
    {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization, 0},
    {"com.microsoft.QEmbedLayerNormalization", embed_layer_normalization, 0},
    {Trait::Recurrent, recurrent},
    {"Attention", standard_attention, 3, standard_attention_types},
    {"com.microsoft.MultiHeadAttention", multi_head_attention, 3},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.Attention", packed_attention<4>, 2},
    {"com.microsoft.QAttention", packed_attention<8>, 2, float_types},
    {"com.microsoft.DynamicQuantizeLSTM", recurrent},
};

}  // namespace

std::span<const ShapeRule> layer_shape_rules() { return kRules; }

}  // namespace onnx_opt
