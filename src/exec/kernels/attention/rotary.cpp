// RotaryEmbedding, standard and com.microsoft.

#include "exec/kernels/attention/heads.hpp"

namespace onnx_opt::kernels {
namespace {

template <class T>
void rotate_neighbours(const T* x, const T* cos, const T* sin, T* y, int64_t half) {
  for (int64_t i = 0; i < half; ++i) {
    y[2 * i] = x[2 * i] * cos[i] - x[2 * i + 1] * sin[i];
    y[2 * i + 1] = x[2 * i + 1] * cos[i] + x[2 * i] * sin[i];
  }
}

/// What both operators share once they know their heads and their tokens' rows in the tables.
void embed(KernelCall& call, int64_t heads, const Tensor& cos, const Tensor& sin, Ints positions) {
  const Tensor& input = call.input(0);
  const auto x = split_heads(elements<float>(input), input.dims(), heads, "the input");
  const int64_t stated = call.node().int_attr("rotary_embedding_dim", 0);
  const int64_t width = stated == 0 ? x.size : stated;
  require(width > 0 && width <= x.size && width % 2 == 0,
          "cannot rotate {} of a head's {} features", width, x.size);
  require(cos.dim(-1) == width / 2, "the tables have {} columns, but rotating {} features takes {}",
          cos.dim(-1), width, width / 2);
  require_dims(sin, cos.dims(), "sin_cache");
  const auto y = split_heads(make_output<float>(call, 0, input.dims()), input.dims(), heads, "");
  rotate<float>(call,
                {elements<float>(cos), elements<float>(sin), cos.size() / cos.dim(-1), width / 2,
                 call.node().int_attr("interleaved", 0) != 0, std::move(positions)},
                x, y);
}

/// {batch, length}
Ints token_dims(const Tensor& x) {
  require(x.rank() == 3 || x.rank() == 4, "the input has rank {}, but needs 3 or 4", x.rank());
  return {x.dim(0), x.dim(-2)};
}

void standard_rotary(KernelCall& call) {
  const Ints tokens = token_dims(call.input(0));
  const Tensor& cos = call.input(1);
  Ints positions;
  if (call.has_input(3)) {
    require_rank(cos, 2, "cos_cache");
    require_dims(call.input(3, DType::Int64), tokens, "position_ids");
    positions = call.input(3).to_ints();
  } else {
    require_rank(cos, 3, "without position_ids, cos_cache");
    require_dims(cos, {tokens[0], tokens[1], cos.dim(2)}, "cos_cache");
    positions = ops::first_axes(element_count(tokens));
  }
  embed(call, call.node().int_attr("num_heads", 0), cos, call.input(2), std::move(positions));
}

void contrib_rotary(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& ids = call.input(1, DType::Int64);
  const Tensor& cos = call.input(2);
  const Ints tokens = token_dims(x);
  require_rank(cos, 2, "cos_cache");
  require(cos.dim(0) >= tokens[1], "the tables have fewer rows ({}) than the input has tokens ({})",
          cos.dim(0), tokens[1]);
  int64_t heads = call.node().int_attr("num_heads", 0);
  if (call.node().int_attr("rotary_embedding_dim", 0) != 0) {
    require(heads > 0, "rotary_embedding_dim needs num_heads");
  } else if (x.rank() == 3) {
    // ONNX Runtime takes the head size from the tables, whatever num_heads says.
    require(cos.dim(1) > 0, "the tables have no columns");
    const int64_t implied = x.dim(2) / (2 * cos.dim(1));
    require(heads == 0 || heads == implied, "the tables imply {} heads, but num_heads is {}",
            implied, heads);
    heads = implied;
  }
  Ints positions = ids.to_ints();
  if (ids.rank() <= 1 && ids.size() == 1) {
    const int64_t start = positions[0];
    require(start >= 0 && start <= cos.dim(0), "position {} is outside the tables", start);
    positions.resize(element_count(tokens));
    for (size_t token = 0; token < positions.size(); ++token)
      positions[token] = start + token % tokens[1];
  } else {
    require_dims(ids, tokens, "position_ids");
  }
  embed(call, heads, cos, call.input(3), std::move(positions));
}

}  // namespace

template <class T>
void rotate(const KernelCall& call, const Rotation<T>& rotation, const Heads<const T>& x,
            const Heads<T>& y) {
  for (const int64_t position : rotation.positions) {
    require(position >= 0 && position < rotation.rows,
            "position {} is outside the tables of {} rows", position, rotation.rows);
  }
  const auto turn = rotation.interleaved ? rotate_neighbours<T> : loops<T>().rotate;
  const int64_t half = rotation.half;
  // Rows are visited in the order in which they are stored.
  const bool heads_inner = x.head_stride < x.row_stride;
  const int64_t outer = heads_inner ? x.length : x.heads;
  const int64_t inner = heads_inner ? x.heads : x.length;
  for_each_index(call, x.batch * outer, inner * x.size, [&](int64_t index) {
    const int64_t item = index / outer;
    for (int64_t i = 0; i < inner; ++i) {
      const int64_t head = heads_inner ? i : index % outer;
      const int64_t token = heads_inner ? index % outer : i;
      const int64_t angles = rotation.positions[item * x.length + token] * half;
      const T* const from = x.row(item, head, token);
      T* const to = y.row(item, head, token);
      turn(from, rotation.cos + angles, rotation.sin + angles, to, half);
      std::copy(from + 2 * half, from + x.size, to + 2 * half);
    }
  });
}

template void rotate(const KernelCall&, const Rotation<float>&, const Heads<const float>&,
                     const Heads<float>&);

void add_rotary_kernels(KernelTable& table) {
  table.add({.op = "RotaryEmbedding", .types = kFloat32}, standard_rotary);
  table.add({.op = "com.microsoft.RotaryEmbedding", .types = kFloat32}, contrib_rotary);
}

}  // namespace onnx_opt::kernels
