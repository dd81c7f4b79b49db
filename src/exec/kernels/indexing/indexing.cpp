// Operators that read or write elements at positions given by another tensor.

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "exec/kernels/products/weights.hpp"
#include "exec/kernels/support.hpp"
#include "exec/program.hpp"

namespace onnx_opt::kernels {
namespace {

/// Columns lie all over a mapped weight, so its pages are given back a slab at a time.
Tensor take_by_slabs(const KernelCall& call, const Tensor& weight, int64_t axis,
                     const Ints& positions) {
  const int64_t rows = product(weight.dims(), 0, axis);
  const Tensor stack =
      weight.reshaped({rows, weight.dim(axis), product(weight.dims(), axis + 1, weight.rank())});
  const int64_t step = std::max<int64_t>(1, rows * kSlabBytes / std::ssize(weight.bytes()));
  std::vector<Tensor> parts;
  for (int64_t first = 0; first < rows; first += step) {
    const Tensor slab = leading_range(stack, first, std::min(step, rows - first));
    parts.push_back(take(call, slab, 1, positions));
    slab.release_pages();
  }
  return concatenated(call, parts, 0);
}

void gather(KernelCall& call) {
  const Tensor& data = call.input(0);
  const int64_t axis = checked_axis(call.node().int_attr("axis", 0), data.rank());
  Ints positions = ints_input(call, 1);
  for (int64_t& position : positions) position = checked_index(position, data.dim(axis));
  const Ints& index_dims = call.input(1).dims();
  Ints dims = without_axis(data.dims(), axis);
  dims.insert(dims.begin() + axis, index_dims.begin(), index_dims.end());
  const bool is_streamed =
      axis > 0 && data.is_mapped() && std::ssize(data.bytes()) > kSlabBytes && !call.keeps(0);
  const Tensor taken = is_streamed             ? take_by_slabs(call, data, axis, positions)
                       : positions.size() == 1 ? narrowed(call, data, axis, positions[0], 1)
                                               : take(call, data, axis, positions);
  call.set_output(0, taken.reshaped(std::move(dims)));
}

/// Blocks of a tensor, by their number when it is seen as a matrix with one block in each row.
struct Blocks {
  Ints rows;
  int64_t size = 1;
  /// The shape of all the blocks together.
  Ints dims;
};

Tensor as_matrix(const Tensor& data, const Blocks& blocks) {
  return data.reshaped({blocks.size == 0 ? 0 : data.size() / blocks.size, blocks.size});
}

/// What GatherElements and ScatterElements address.
Blocks elements_along_axis(const KernelCall& call) {
  const Tensor& data = call.input(0);
  const int64_t axis = checked_axis(call.node().int_attr("axis", 0), data.rank());
  require_rank(call.input(1), data.rank(), "indices");
  Blocks blocks{.rows = ints_input(call, 1), .dims = call.input(1).dims()};
  for (int64_t other = 0; other < data.rank(); ++other) {
    require(other == axis || blocks.dims[other] <= data.dim(other),
            "indices are larger than the data along axis {}", other);
  }
  Ints strides = strides_of(data.dims());
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  const int64_t length = data.dim(axis);
  for_each_run(call, blocks.dims, {&strides, 1}, 2, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      int64_t& row = blocks.rows[run.start + i];
      row = run.offset[0] + i * run.step[0] + checked_index(row, length) * axis_stride;
    }
  });
  return blocks;
}

/// What GatherND and ScatterND address.
Blocks blocks_at_tuples(const KernelCall& call) {
  const Tensor& data = call.input(0);
  const Tensor& indices = call.input(1);
  const int64_t batch_rank = call.node().int_attr("batch_dims", 0);
  require(batch_rank >= 0 && batch_rank < std::min(data.rank(), indices.rank()),
          "batch_dims {} does not fit ranks {} and {}", batch_rank, data.rank(), indices.rank());
  const int64_t depth = indices.dim(-1);
  require(depth <= data.rank() - batch_rank, "tuples of {} indices do not fit rank {}", depth,
          data.rank() - batch_rank);
  require(std::equal(data.dims().begin(), data.dims().begin() + batch_rank, indices.dims().begin()),
          "the batch axes of the data and the indices differ");

  Blocks blocks{.size = product(data.dims(), batch_rank + depth, data.rank()),
                .dims = without_axis(indices.dims(), indices.rank() - 1)};
  const int64_t per_batch = product(blocks.dims, batch_rank, indices.rank() - 1);
  blocks.dims.insert(blocks.dims.end(), data.dims().begin() + batch_rank + depth,
                     data.dims().end());
  const Ints tuples = ints_input(call, 1);
  call.runtime().buffers.check_size(DType::Int64, without_axis(indices.dims(), indices.rank() - 1));
  const int64_t* sizes = data.dims().data() + batch_rank;
  blocks.rows.resize(product(indices.dims(), 0, indices.rank() - 1));
  for (int64_t tuple = 0; tuple < std::ssize(blocks.rows); ++tuple) {
    uint64_t row = tuple / per_batch;
    for (int64_t i = 0; i < depth; ++i) {
      row = row * sizes[i] + checked_index(tuples[tuple * depth + i], sizes[i]);
    }
    blocks.rows[tuple] = static_cast<int64_t>(row);
  }
  return blocks;
}

void gather_blocks(KernelCall& call, const Blocks& blocks) {
  const Tensor taken = take(call, as_matrix(call.input(0), blocks), 0, blocks.rows);
  call.set_output(0, taken.reshaped(blocks.dims));
}

enum class Reduction { None, Add, Multiply, Max, Min, Mean };

template <class T>
T combine(T old, T update, Reduction reduction) {
  switch (reduction) {
    case Reduction::Add:
      return static_cast<Wrapping<T>>(old) + update;
    case Reduction::Multiply:
      return static_cast<Wrapping<T>>(old) * update;
    case Reduction::Max:
      return larger(old, update);
    default:
      return smaller(old, update);
  }
}

/// Each addressed element becomes the mean of itself and its updates, rounded down if it is whole.
template <class T>
void average_into(T* data, const T* updates, const Blocks& blocks) {
  using Sum = std::conditional_t<std::is_integral_v<T>, __int128, long double>;
  std::map<int64_t, Ints> updates_of_row;
  for (size_t i = 0; i < blocks.rows.size(); ++i) updates_of_row[blocks.rows[i]].push_back(i);
  for (const auto& [row, sources] : updates_of_row) {
    const Sum count = sources.size() + 1;
    for (int64_t i = 0; i < blocks.size; ++i) {
      Sum sum = data[row * blocks.size + i];
      for (const int64_t source : sources) sum += updates[source * blocks.size + i];
      if (std::is_integral_v<T> && sum < 0) sum -= count - 1;
      data[row * blocks.size + i] = static_cast<T>(sum / count);
    }
  }
}

Tensor scatter_reducing(const KernelCall& call, const Blocks& blocks, Reduction reduction) {
  const DType type = call.input(0).dtype();
  const DType wide = kNumbers.contains(type) ? type : is_float(type) ? DType::Float : DType::Int64;
  Tensor y = copy_of(call, converted(call, call.input(0), wide));
  const Tensor updates = converted(call, call.input(2), wide);
  with_number_type(wide, [&]<class T>(T) {
    const T* update = updates.values<T>().data();
    T* output = y.mutable_values<T>().data();
    if (reduction == Reduction::Mean) return average_into(output, update, blocks);
    for (const int64_t row : blocks.rows) {
      for (int64_t i = 0; i < blocks.size; ++i) {
        T& element = output[row * blocks.size + i];
        element = combine(element, *update++, reduction);
      }
    }
  });
  return converted(call, y, type);
}

void scatter_blocks(KernelCall& call, const Blocks& blocks) {
  const Tensor& data = call.input(0);
  const Tensor& updates = call.input(2, data.dtype());
  require_dims(updates, blocks.dims, "updates");
  const auto reduction =
      choice<Reduction>(call, "reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (updates.size() == 0) return call.set_output(0, data);
  if (reduction != Reduction::None) {
    return call.set_output(0, scatter_reducing(call, blocks, reduction));
  }
  Tensor y = copy_of(call, data);
  const size_t bytes = blocks.size * element_size(data.dtype());
  const std::byte* input = updates.bytes().data();
  std::byte* output = y.mutable_bytes().data();
  for (size_t i = 0; i < blocks.rows.size(); ++i) {
    std::memcpy(output + blocks.rows[i] * bytes, input + i * bytes, bytes);
  }
  call.set_output(0, std::move(y));
}

Ints true_positions(const Tensor& flags) {
  const auto values = flags.values<uint8_t>();
  Ints positions;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] != 0) positions.push_back(static_cast<int64_t>(i));
  }
  return positions;
}

void compress(KernelCall& call) {
  Tensor x = call.input(0);
  if (!call.node().find_attribute("axis")) x = x.reshaped({x.size()});
  const int64_t axis = checked_axis(call.node().int_attr("axis", 0), x.rank());
  Ints positions = true_positions(call.input(1, DType::Bool));
  std::erase_if(positions, [&](int64_t position) { return position >= x.dim(axis); });
  call.set_output(0, take(call, x, axis, positions));
}

void non_zero(KernelCall& call) {
  const Tensor& x = call.input(0);
  Ints positions = true_positions(converted(call, x, DType::Bool));
  const auto count = std::ssize(positions);
  // A scalar counts as one axis, as in ONNX Runtime.
  const Ints dims = x.rank() == 0 ? Ints{1} : x.dims();
  const auto y = call.output(0, DType::Int64, {std::ssize(dims), count}).mutable_values<int64_t>();
  for (size_t axis = dims.size(); axis-- > 0;) {
    for (int64_t i = 0; i < count; ++i) {
      y[axis * count + i] = positions[i] % dims[axis];
      positions[i] /= dims[axis];
    }
  }
}

}  // namespace

void add_indexing_kernels(KernelTable& table) {
  const auto scatter_elements = [](KernelCall& call) {
    scatter_blocks(call, elements_along_axis(call));
  };
  table.add(moving({.op = "Gather"}), gather);
  table.add(moving({.op = "GatherElements", .since = 11}),
            [](KernelCall& call) { gather_blocks(call, elements_along_axis(call)); });
  table.add(moving({.op = "GatherND", .since = 11}),
            [](KernelCall& call) { gather_blocks(call, blocks_at_tuples(call)); });
  table.add(moving({.op = "Scatter", .since = 9, .until = 10}), scatter_elements);
  table.add(moving({.op = "ScatterElements", .since = 11}), scatter_elements);
  table.add(moving({.op = "ScatterND", .since = 11}),
            [](KernelCall& call) { scatter_blocks(call, blocks_at_tuples(call)); });
  table.add(moving({.op = "Compress", .since = 9}), compress);
  table.add(moving({.op = "NonZero", .since = 9, .fixed_type_outputs = {0}}), non_zero);
}

}  // namespace onnx_opt::kernels
