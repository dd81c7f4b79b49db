// com.microsoft's Attention, MultiHeadAttention and GroupQueryAttention, as ONNX Runtime's CPU
// provider runs them. What it rejects, crashes on or silently gets wrong is an error here, so that
// verification fails for a rewrite that would ask it of ONNX Runtime.

#include <array>
#include <cmath>

#include "exec/kernels/attention/tiles.hpp"
#include "exec/kernels/products/weights.hpp"

namespace onnx_opt::kernels {
namespace {

using Job = Attention<float>;
using Input = Heads<const float>;

int64_t head_count(const Node& node, std::string_view attribute = "num_heads") {
  const int64_t heads = node.int_attr(attribute, 0);
  require(heads > 0 && heads <= INT32_MAX, "{} must be positive", attribute);
  return heads;
}

void refuse_attribute(const Node& node, std::string_view attribute) {
  if (node.int_attr(attribute, 0) != 0) fail<Unsupported>("{} is not supported", attribute);
}

void refuse_inputs_from(const KernelCall& call, size_t first) {
  for (size_t index = first; index < call.input_count(); ++index) {
    if (call.has_input(index)) fail<Unsupported>("input {} is not supported", index);
  }
}

Input token_heads(const Tensor& tensor, int64_t heads, std::string_view what) {
  require_rank(tensor, 3, what);
  return split_heads(elements<float>(tensor), tensor.dims(), heads, what);
}

/// Cuts rows that hold all of Q, then K, then V. Each {heads, size} is for one of them.
Job unpacked(const Tensor& qkv, const std::array<std::pair<int64_t, int64_t>, 3>& parts) {
  Job job;
  const float* next = elements<float>(qkv);
  auto part = parts.begin();
  for (Input* view : {&job.query, &job.key, &job.value}) {
    const auto [heads, size] = *part++;
    *view = Input::token_major(next, qkv.dims(), heads, size);
    next += heads * size;
  }
  return job;
}

void require_tokens(const Tensor& input) {
  require_rank(input, 3, "the input");
  require(input.size() > 0, "ONNX Runtime cannot run this operator on an empty input");
}

/// Adds the optional attention_bias, which spans `keys` keys, then computes output 0.
void finish(KernelCall& call, Job& job, size_t bias_input, int64_t keys) {
  const Input& query = job.query;
  if (const Tensor& bias = call.optional_input(bias_input)) {
    if (bias.rank() != 4 || bias.dim(2) != query.length || bias.dim(3) != keys) {
      fail("attention_bias is {}, but must be [{} or 1, {} or 1, {}, {}]", list_text(bias.dims()),
           query.batch, query.heads, query.length, keys);
    }
    job.bias = score_term<float>(bias, {query.batch, query.heads, query.length, keys});
  }
  const float scale = call.node().float_attr("scale", 0);
  job.scale = scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(query.size));
  const Ints dims = {query.batch, query.length, query.heads * job.value.size};
  job.result = split_heads(make_output<float>(call, 0, dims), dims, query.heads, "the output");
  attend(call, job);
}

/// The int32 mask as a term of [batch, 1, 1 or queries, keys]. It holds flags, or for each batch
/// item the end of the keys to keep, and then, if `may_have_starts`, for each their start.
Tensor padding_term(const KernelCall& call, const Tensor& mask, const Job& job,
                    bool may_have_starts) {
  const int64_t batch = job.query.batch;
  const int64_t keys = job.key.length;
  const bool has_starts = may_have_starts && mask.dims() == Ints{2 * batch};
  const bool has_ends = has_starts || mask.dims() == Ints{batch};
  const bool per_query = mask.dims() == Ints{batch, job.query.length, keys};
  if (!has_ends && !per_query && mask.dims() != Ints{batch, keys}) {
    fail("the mask is {}, but must be [{}], [{},{}] or [{},{},{}]", list_text(mask.dims()), batch,
         batch, keys, batch, job.query.length, keys);
  }
  const int32_t* const values = elements<int32_t>(mask);
  const auto keeps = [&](int64_t i) {
    if (!has_ends) return values[i] > 0;
    return i % keys < values[i / keys] && (!has_starts || i % keys >= values[batch + i / keys]);
  };
  const float filter = call.node().float_attr("mask_filter_value", -10000);
  Tensor term = call.allocate(DType::Float, {batch, 1, per_query ? job.query.length : 1, keys});
  const std::span<float> terms = term.mutable_values<float>();
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = keeps(i) ? 0 : filter;
  return term;
}

/// The masks that Attention and MultiHeadAttention share, then finish().
void mask_and_finish(KernelCall& call, Job& job, size_t mask_input, bool may_have_starts) {
  constexpr size_t kBiasInput = 5;
  const Input& query = job.query;
  job.causal = call.node().int_attr("unidirectional", 0) != 0 && query.length > 1;
  job.future = std::numeric_limits<float>::lowest();
  Tensor padding;
  if (call.has_input(mask_input)) {
    padding = padding_term(call, call.input(mask_input), job, may_have_starts);
    job.padding =
        score_term<float>(padding, {query.batch, query.heads, query.length, job.key.length});
  }
  finish(call, job, kBiasInput, job.key.length);
}

/// The columns of Q, K and V in Attention's weights.
Ints hidden_sizes(const Node& node, int64_t columns, int64_t heads) {
  Ints sizes = node.ints_attr("qkv_hidden_sizes", Ints(3, columns / 3));
  const auto fits = [&](int64_t size) { return size > 0 && size <= columns && size % heads == 0; };
  if (sizes.size() != 3 || !std::ranges::all_of(sizes, fits) || sizes[0] != sizes[1] ||
      sizes[0] + sizes[1] + sizes[2] != columns) {
    fail("the {} columns of the weights do not split into {} for Q, K and V of {} heads", columns,
         list_text(sizes), heads);
  }
  return sizes;
}

/// Attention's cache, which stacks keys and values as [2, batch, heads, length, size].
void attach_stacked_cache(KernelCall& call, Job& job) {
  const Tensor& past = call.optional_input(4);
  Ints dims = {2, job.key.batch, job.key.heads, 0, job.key.size};
  if (past) {
    require(call.wants_output(1), "a past needs the output present");
    require(!call.has_input(5), "a past cannot be combined with attention_bias");
    require_rank(past, 5, "past");
    dims[3] = past.dim(3);
    require_dims(past, dims, "past");
  }
  job.ranges.assign(job.key.batch, {dims[3] + job.key.length, dims[3]});
  if (!call.wants_output(1)) return;
  require(job.key.size == job.value.size, "a cache needs keys and values of one size");
  auto old_half = Input::head_major(elements<float>(past), {dims.begin() + 1, dims.end()});
  dims[3] += job.key.length;
  auto new_half =
      Heads<float>::head_major(make_output<float>(call, 1, dims), {dims.begin() + 1, dims.end()});
  for (Input* fresh : {&job.key, &job.value}) {
    extend_cache(call, old_half, *fresh, job.ranges, new_half);
    *fresh = new_half.read_only();
    old_half.data += old_half.batch * old_half.batch_stride;
    new_half.data += new_half.batch * new_half.batch_stride;
  }
}

void attention(KernelCall& call) {
  refuse_attribute(call.node(), "past_present_share_buffer");
  require(call.node().int_attr("do_rotary", 0) == 0, "ONNX Runtime lacks do_rotary on the CPU");
  require(call.has_input(2), "ONNX Runtime crashes without the bias input");
  const Tensor& x = call.input(0);
  const Tensor& weights = call.input(1);
  require_tokens(x);
  require_rank(weights, 2, "weights");
  const int64_t columns = weights.dim(1);
  require_dims(weights, {x.dim(2), columns}, "weights");
  const int64_t heads = head_count(call.node());
  const Ints sizes = hidden_sizes(call.node(), columns, heads);

  Tensor qkv = call.allocate(DType::Float, {x.dim(0), x.dim(1), columns});
  multiply_by_input<float>(
      call, 1, x.dim(2), columns, false,
      {.a = Matrix<float>::dense(elements<float>(x), x.dim(0) * x.dim(1), x.dim(2)),
       .c = writable<float>(qkv),
       .c_row_stride = columns,
       .column_bias = optional_vector<float>(call, 2, columns, "bias")});
  Job job = unpacked(
      qkv, {{{heads, sizes[0] / heads}, {heads, sizes[1] / heads}, {heads, sizes[2] / heads}}});
  attach_stacked_cache(call, job);
  mask_and_finish(call, job, 3, true);
}

/// Adds each part of MultiHeadAttention's bias. The views then point into the tensors returned.
std::vector<Tensor> add_bias(const KernelCall& call, Job& job) {
  const int64_t heads = job.query.heads;
  const float* bias =
      optional_vector<float>(call, 3, heads * (2 * job.query.size + job.value.size), "bias");
  std::vector<Tensor> sums;
  if (!bias) return sums;
  size_t index = 0;
  for (Input* view : {&job.query, &job.key, &job.value}) {
    const Tensor& input = call.input(index++);
    const int64_t width = heads * view->size;
    if (std::any_of(bias, bias + width, [](float value) { return value != 0; })) {
      require(input.rank() == 3, "ONNX Runtime drops the bias of a key or value of rank 4");
      float* const sum =
          writable<float>(sums.emplace_back(call.allocate(DType::Float, input.dims())));
      for_each_index(call, input.size() / width, width, [&](int64_t row) {
        add_rows(view->data + row * width, bias, sum + row * width, width);
      });
      view->data = sum;
    }
    bias += width;
  }
  return sums;
}

void attach_separate_caches(KernelCall& call, Job& job) {
  require(call.has_input(6) == call.has_input(7), "past_key and past_value must come together");
  const Input past_key = past_input(call, 6, job.key);
  const Input past_value = past_input(call, 7, job.value);
  require(past_key.length == past_value.length, "past_key and past_value differ in length");
  if (call.has_input(6)) {
    require(call.wants_output(1) && call.wants_output(2),
            "ONNX Runtime ignores a past unless both present outputs are declared");
    require(job.key.size == job.value.size, "a past needs keys and values of one size");
  }
  const int64_t keys = past_key.length + job.key.length;
  job.ranges.assign(job.query.batch, {keys, past_key.length});
  if (call.wants_output(1)) job.key = present_output(call, 1, past_key, job.key, job.ranges, keys);
  if (call.wants_output(2))
    job.value = present_output(call, 2, past_value, job.value, job.ranges, keys);
}

void multi_head_attention(KernelCall& call) {
  refuse_inputs_from(call, 8);
  if (call.wants_output(3)) fail<Unsupported>("the output qk is not supported");
  require(call.has_input(1) && call.has_input(2), "ONNX Runtime lacks packed inputs on the CPU");
  require_tokens(call.input(0));
  const Tensor& key = call.input(1);
  const Tensor& value = call.input(2);
  require_rank(value, key.rank(), "value");
  require(key.rank() != 4 || key.dims() == value.dims(),
          "ONNX Runtime needs a key and a value of rank 4 to have the same shape");
  const int64_t heads = head_count(call.node());
  Job job{.query = token_heads(call.input(0), heads, "query"),
          .key = split_heads(elements<float>(key), key.dims(), heads, "key"),
          .value = split_heads(elements<float>(value), value.dims(), heads, "value")};
  check_heads(job);
  require(job.key.heads == heads, "the key has {} heads, but num_heads is {}", job.key.heads,
          heads);
  require(call.node().int_attr("unidirectional", 0) == 0 || job.query.length == 1 ||
              job.query.length == job.key.length,
          "ONNX Runtime misaligns the causal mask for {} queries and {} new keys", job.query.length,
          job.key.length);
  const std::vector<Tensor> biased = add_bias(call, job);
  attach_separate_caches(call, job);
  mask_and_finish(call, job, 4, false);
}

Job grouped_operands(const KernelCall& call) {
  const int64_t heads = head_count(call.node());
  const int64_t key_heads = head_count(call.node(), "kv_num_heads");
  const Tensor& query = call.input(0);
  require_tokens(query);
  require(call.has_input(1) == call.has_input(2), "key and value must come together");
  Job job;
  if (call.has_input(1)) {
    job.query = token_heads(query, heads, "query");
    job.key = token_heads(call.input(1), key_heads, "key");
    job.value = token_heads(call.input(2), key_heads, "value");
  } else {
    const int64_t size = token_heads(query, heads + 2 * key_heads, "the packed query").size;
    job = unpacked(query, {{{heads, size}, {key_heads, size}, {key_heads, size}}});
  }
  check_heads(job);
  require(job.key.length == job.query.length, "the key and the query differ in length");
  require(job.value.size == job.key.size, "the key and the value differ in head size");
  const int64_t unit = call.node().int_attr("do_rotary", 0) != 0 ? 16 : 8;
  require(job.key.size % unit == 0, "the head size {} is not a multiple of {}", job.key.size, unit);
  return job;
}

/// seqlens_k holds the last valid key of each batch item. In a first prompt any padding follows the
/// tokens; later, the new tokens follow the valid part of the past.
std::vector<KeyRange> grouped_ranges(const KernelCall& call, const Input& query, int64_t total,
                                     int64_t past_length) {
  const Tensor& last_keys = call.input(5, DType::Int32);
  require(last_keys.size() == query.batch, "seqlens_k must hold one value for each batch item");
  const bool is_first = total == query.length;
  require(is_first || query.length == 1 || query.batch == 1,
          "ONNX Runtime takes several tokens after a past only in a batch of one");
  std::vector<KeyRange> ranges;
  for (const int64_t last : last_keys.to_ints()) {
    const KeyRange range{last + 1, is_first ? 0 : last + 1 - query.length};
    require(last >= 0 && last < total && range.past >= 0 && range.past <= past_length,
            "seqlens_k holds {}, which does not fit {} past and {} new tokens with a total of {}",
            last, past_length, query.length, total);
    ranges.push_back(range);
  }
  return ranges;
}

/// Rotates the queries and the new keys. The views then point into the tensors returned.
std::vector<Tensor> apply_rotary(const KernelCall& call, Job& job) {
  std::vector<Tensor> rotated;
  if (call.node().int_attr("do_rotary", 0) == 0) return rotated;
  const Tensor& cos = call.input(7);
  require_rank(cos, 2, "cos_cache");
  require_dims(call.input(8), cos.dims(), "sin_cache");
  require(cos.dim(1) % 8 == 0 && 2 * cos.dim(1) <= job.query.size,
          "the tables' {} columns must be a multiple of 8, and at most half a head", cos.dim(1));
  Rotation<float> rotation{elements<float>(cos), elements<float>(call.input(8)), cos.dim(0),
                           cos.dim(1), call.node().int_attr("rotary_interleaved", 0) != 0};
  const int64_t length = job.query.length;
  for (const KeyRange& range : job.ranges) {
    for (int64_t token = 0; token < length; ++token)
      rotation.positions.push_back(range.past + token);
  }
  if (call.has_input(9)) {
    require_dims(call.input(9, DType::Int64), {job.query.batch, length}, "position_ids");
    rotation.positions = call.input(9).to_ints();
  }
  for (Input* view : {&job.query, &job.key}) {
    Tensor& result = rotated.emplace_back(call.allocate(DType::Float, view->dims()));
    const auto target = Heads<float>::head_major(writable<float>(result), result.dims());
    rotate(call, rotation, *view, target);
    *view = target.read_only();
  }
  return rotated;
}

void group_query_attention(KernelCall& call) {
  const Node& node = call.node();
  refuse_inputs_from(call, 12);
  refuse_attribute(node, "qk_output");
  refuse_attribute(node, "sliding_window_cache");
  require(call.wants_output(1) && call.wants_output(2), "both present outputs must be declared");
  require(call.has_input(3) == call.has_input(4), "past_key and past_value must come together");
  Job job = grouped_operands(call);
  const Input past_key = past_input(call, 3, job.key);
  const Input past_value = past_input(call, 4, job.value);
  require(past_key.length == past_value.length, "past_key and past_value differ in length");
  require(call.input(6, DType::Int32).size() == 1, "total_sequence_length must be one number");
  const int64_t total = call.input(6).int_at(0);
  job.ranges = grouped_ranges(call, job.query, total, past_key.length);
  const std::vector<Tensor> rotated = apply_rotary(call, job);
  // A past that is longer than the total is a buffer with room to spare, and keeps its size.
  const int64_t capacity = std::max(total, past_key.length);
  job.key = present_output(call, 1, past_key, job.key, job.ranges, capacity);
  job.value = present_output(call, 2, past_value, job.value, job.ranges, capacity);
  job.causal = flag(call, "causal", true);
  job.softcap = node.float_attr("softcap", 0);
  job.window = node.int_attr("local_window_size", -1);
  require(job.causal || job.window < 0, "local_window_size needs the causal mask");
  const std::vector<float> zero_sinks(job.query.heads);
  job.sinks = optional_vector<float>(call, 11, job.query.heads, "head_sink");
  if (!job.sinks && node.int_attr("smooth_softmax", 0) == 1) job.sinks = zero_sinks.data();
  finish(call, job, 10, total);
}

}  // namespace

void add_contrib_attention_kernels(KernelTable& table) {
  table.add({.op = "com.microsoft.Attention", .types = kFloat32, .raw_inputs = {1}}, attention);
  table.add({.op = "com.microsoft.MultiHeadAttention", .types = kFloat32}, multi_head_attention);
  table.add({.op = "com.microsoft.GroupQueryAttention", .types = kFloat32}, group_query_attention);
}

}  // namespace onnx_opt::kernels
