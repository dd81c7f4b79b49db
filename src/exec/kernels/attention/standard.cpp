// The standard Attention operator.

#include <cmath>

#include "exec/kernels/attention/tiles.hpp"

namespace onnx_opt::kernels {
namespace {

/// attn_mask as a term to add, extended to all `keys`.
template <class T>
Tensor additive_mask(const KernelCall& call, const Tensor& mask, int64_t keys) {
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();
  require(mask.rank() >= 1 && mask.dim(-1) <= keys, "attn_mask {} does not fit {} keys",
          list_text(mask.dims()), keys);
  const int64_t given = mask.dim(-1);
  const bool is_flags = mask.dtype() == DType::Bool;
  Tensor values = is_flags ? mask : converted(call, mask, kDTypeOf<T>);
  if (!is_flags && given == keys) return values;
  Ints dims = mask.dims();
  dims.at(mask.rank() - 1) = keys;
  Tensor term = call.allocate(kDTypeOf<T>, dims);
  for_each_index(call, keys == 0 ? 0 : term.size() / keys, keys, [&](int64_t row) {
    T* const to = writable<T>(term) + row * keys;
    if (is_flags) {
      const uint8_t* const flags = mask.values<uint8_t>().data() + row * given;
      std::transform(flags, flags + given, to, [](uint8_t keep) { return keep ? 0 : kHidden; });
    } else {
      std::copy_n(elements<T>(values) + row * given, given, to);
    }
    std::fill(to + given, to + keys, kHidden);
  });
  return term;
}

template <class T>
Heads<const T> operand(const KernelCall& call, size_t index, std::string_view heads_attribute,
                       std::string_view what) {
  const Tensor& tensor = call.input(index);
  require_rank(tensor, call.input(0).rank(), what);
  const int64_t stated = call.node().int_attr(heads_attribute, 0);
  const auto heads = split_heads(elements<T>(tensor), tensor.dims(), stated, what);
  require(stated == 0 || stated == heads.heads, "{} has {} heads, but {} is {}", what, heads.heads,
          heads_attribute, stated);
  return heads;
}

/// Joins the past to the new keys and values, and says which of them each batch item sees.
template <class T>
void attach_cache(KernelCall& call, Attention<T>& job) {
  require(call.has_input(4) == call.has_input(5), "past_key and past_value must come together");
  const Heads<const T> past_key = past_input(call, 4, job.key);
  const Heads<const T> past_value = past_input(call, 5, job.value);
  require(past_key.length == past_value.length, "past_key and past_value differ in length");
  require(!call.has_input(4) || (call.wants_output(1) && call.wants_output(2)),
          "a past needs the outputs present_key and present_value");
  const int64_t keys = past_key.length + job.key.length;
  job.ranges.assign(job.query.batch, {keys, past_key.length});
  if (call.wants_output(1)) job.key = present_output(call, 1, past_key, job.key, job.ranges, keys);
  if (call.wants_output(2))
    job.value = present_output(call, 2, past_value, job.value, job.ranges, keys);
  if (const int64_t* lengths =
          optional_vector<int64_t>(call, 6, job.query.batch, "nonpad_kv_seqlen")) {
    require(!call.has_input(4), "nonpad_kv_seqlen cannot be combined with a past");
    for (KeyRange& range : job.ranges) {
      range.count = std::clamp<int64_t>(*lengths++, 0, keys);
      range.past = range.count - job.query.length;
    }
  }
}

/// How many keys a query sees on one side of its own; -1 for all.
int64_t reach(const Node& node, std::string_view attribute) {
  const int64_t keys = node.int_attr(attribute, -1);
  require(keys >= -1, "{} cannot be {}", attribute, keys);
  return std::min<int64_t>(keys, INT32_MAX);
}

template <class T>
void attention(KernelCall& call) {
  const Node& node = call.node();
  const int64_t ahead = flag(call, "is_causal") ? 0 : reach(node, "right_window_size");
  Attention<T> job{.query = operand<T>(call, 0, "q_num_heads", "Q"),
                   .key = operand<T>(call, 1, "kv_num_heads", "K"),
                   .value = operand<T>(call, 2, "kv_num_heads", "V"),
                   .softcap = node.float_attr("softcap", 0),
                   .causal = ahead >= 0,
                   .ahead = ahead,
                   .zeroes_hidden_rows = true,
                   .window = reach(node, "left_window_size") + 1};
  check_heads(job);
  const Heads<const T>& query = job.query;
  const auto* scale = node.attribute<float>("scale");
  job.scale = scale ? *scale : 1 / std::sqrt(static_cast<T>(query.size));
  // The definition multiplies Q and K by its square root, and ONNX Runtime refuses zero.
  require(job.scale > 0, "scale must be positive");
  attach_cache(call, job);

  const Ints score_dims = {query.batch, query.heads, query.length, job.key.length};
  const Tensor mask =
      call.has_input(3) ? additive_mask<T>(call, call.input(3), job.key.length) : Tensor();
  if (mask) job.bias = score_term<T>(mask, score_dims);
  if (call.wants_output(3)) {
    const int64_t mode = node.int_attr("qk_matmul_output_mode", 0);
    require(mode >= 0 && mode <= 3, "qk_matmul_output_mode cannot be {}", mode);
    job.stage = static_cast<ScoreStage>(mode);
    job.scores = Heads<T>::head_major(make_output<T>(call, 3, score_dims), score_dims);
  }
  const Ints dims = call.input(0).rank() == 4
                        ? Ints{query.batch, query.heads, query.length, job.value.size}
                        : Ints{query.batch, query.length, query.heads * job.value.size};
  job.result = split_heads(make_output<T>(call, 0, dims), dims, query.heads, "Y");
  attend(call, job);
}

}  // namespace

void add_attention_kernels(KernelTable& table) {
  table.add({.op = "Attention", .types = kFloats}, by_type(attention<float>, attention<double>));
}

}  // namespace onnx_opt::kernels
