// Operators that copy regions of tensors.

#include <algorithm>
#include <cstring>

#include "exec/kernels/support.hpp"
#include "ops/pad.hpp"
#include "ops/slice.hpp"

namespace onnx_opt::kernels {
namespace {

void expand(KernelCall& call) {
  const Tensor& x = call.input(0);
  call.set_output(0, expanded(call, x, broadcast_dims(x.dims(), ints_input(call, 1))));
}

void tile(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Ints repeats = ints_input(call, 1);
  require(repeats.size() == x.dims().size(), "{} repeats do not fit rank {}", repeats.size(),
          x.rank());
  // Each axis gains an outer one that repeats it.
  const Ints strides = strides_of(x.dims());
  Ints view_dims;
  Ints view_strides;
  Ints dims;
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    view_dims.insert(view_dims.end(), {repeats[axis], x.dims()[axis]});
    view_strides.insert(view_strides.end(), {0, strides[axis]});
    dims.push_back(checked_product(repeats[axis], x.dims()[axis]));
  }
  call.set_output(0, copy_view(call, x, view_dims, view_strides).reshaped(dims));
}

void concat(KernelCall& call) {
  std::vector<Tensor> parts;
  for (size_t index = 0; index < call.input_count(); ++index) parts.push_back(call.input(index));
  // ONNX Runtime lets an empty part differ in its other axes, and exporters rely on that.
  const auto is_empty = [](const Tensor& part) { return part.size() == 0; };
  const auto full = std::ranges::find_if_not(parts, is_empty);
  if (full != parts.end()) {
    const int64_t rank = full->rank();
    std::erase_if(parts, [&](const Tensor& part) { return is_empty(part) && part.rank() == rank; });
  }
  call.set_output(0, concatenated(call, parts, call.node().int_attr("axis", 1)));
}

void split_evenly_or_by_sizes(KernelCall& call) {
  const Tensor& x = call.input(0);
  const int64_t axis = checked_axis(call.node().int_attr("axis", 0), x.rank());
  const auto count = static_cast<int64_t>(call.output_count());
  Ints sizes = ints_argument(call, "split", 1);
  if (sizes.empty() && count > 0) {
    const int64_t length = x.dim(axis);
    require(call.opset() >= 18 || length % count == 0, "{} does not split into {} equal parts",
            length, count);
    const int64_t part = length / count + (length % count != 0 ? 1 : 0);
    sizes.assign(count, part);
    sizes.back() = length - checked_product(part, count - 1);
  }
  require(std::ssize(sizes) == count, "{} sizes do not fit {} outputs", sizes.size(), count);
  size_t index = 0;
  for (Tensor& part : split(call, x, axis, sizes)) call.set_output(index++, std::move(part));
}

struct SliceRange {
  int64_t first;
  int64_t count;
};

SliceRange slice_range(int64_t start, int64_t end, int64_t step, int64_t size) {
  require(step != 0, "a step is 0");
  if (size == 0) return {0, 0};
  // With a negative step ONNX Runtime takes the largest integer to mean "to the very beginning".
  const bool open_ended =
      end == std::numeric_limits<int64_t>::max() || end == std::numeric_limits<int32_t>::max();
  if (start < 0) start += size;
  if (end < 0) end += size;
  if (step > 0) {
    start = std::clamp<int64_t>(start, 0, size);
    end = std::clamp<int64_t>(end, 0, size);
    return {start, end > start ? (end - start - 1) / step + 1 : 0};
  }
  start = std::clamp<int64_t>(start, 0, size - 1);
  end = open_ended ? -1 : std::clamp<int64_t>(end, -1, size - 1);
  return {start, end < start ? (end - start + 1) / step + 1 : 0};
}

void slice(KernelCall& call) {
  const Tensor& x = call.input(0);
  Ints dims = x.dims();
  View view{strides_of(dims)};
  for (const auto [axis, start, end, step] : ops::read_ranges(operands_of(call))) {
    const auto [first, count] = slice_range(start, end, step, dims[axis]);
    dims[axis] = count;
    if (x.size() == 0) continue;
    view.offset += first * view.strides[axis];
    if (count > 1) view.strides[axis] *= step;
  }
  call.set_output(0, copy_view(call, x, dims, view.strides, view.offset));
}

using PadMode = ops::Pad::Mode;

/// The position inside an axis of `size` that stands in for one outside it.
int64_t folded_position(int64_t position, int64_t size, PadMode mode) {
  if (mode == PadMode::Edge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  const int64_t period = mode == PadMode::Wrap ? size : 2 * (size - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

Tensor padded_by_repeating(const KernelCall& call, Tensor x, const Ints& before, const Ints& dims,
                           PadMode mode) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (dims[axis] == x.dim(axis)) continue;
    require(x.dim(axis) > 0, "axis {} is empty, so it has nothing to pad with", axis);
    Tensor table = call.allocate(DType::Int64, {dims[axis]});
    const auto positions = table.mutable_values<int64_t>();
    for (int64_t i = 0; i < dims[axis]; ++i) {
      positions[i] = folded_position(i - before[axis], x.dim(axis), mode);
    }
    x = take(call, x, axis, positions);
  }
  return x;
}

Tensor padded_with_constant(const KernelCall& call, const Tensor& x, const Ints& before,
                            const Ints& dims) {
  if (dims == x.dims()) return x;
  Tensor value = Tensor::zeros(x.dtype(), {});
  if (call.opset() < 11) {
    value = Tensor::scalar(x.dtype(), call.node().float_attr("value", 0));
  } else if (call.has_input(2) && call.input(2).size() > 0) {
    call.input(2, x.dtype());
    value = single_input(call, 2);
  }
  Tensor y = call.allocate(x.dtype(), dims);
  View to{strides_of(dims)};
  copy_region(call, dims, value, {Ints(dims.size(), 0)}, y, to);
  if (x.size() == 0) return y;
  for (size_t axis = 0; axis < dims.size(); ++axis) to.offset += before[axis] * to.strides[axis];
  copy_region(call, x.dims(), x, {strides_of(x.dims())}, y, to);
  return y;
}

void pad(KernelCall& call) {
  Tensor x = call.input(0);
  const ops::Pad read = ops::read_pad(operands_of(call));
  const PadMode mode = read.mode;
  const Ints pads = constants_of(read.amounts.value()).value();

  // Negative pads crop first; what is left is then padded.
  Ints dims = x.dims();
  Ints before(dims.size(), 0);
  for (const int64_t axis : read.axes) {
    const int64_t size = x.dim(axis);
    const int64_t front = pads[axis];
    const int64_t back = pads[x.rank() + axis];
    dims[axis] = checked_sum(checked_sum(size, front), back);
    require(dims[axis] >= 0, "the pads remove more than all of axis {}", axis);
    const int64_t first = -std::clamp<int64_t>(front, -size, 0);
    const int64_t kept = std::max<int64_t>(size - first + std::min<int64_t>(back, 0), 0);
    if (kept < size) x = narrowed(call, x, axis, first, kept);
    before[axis] = std::max<int64_t>(front, 0);
  }
  call.set_output(0, mode == PadMode::Constant ? padded_with_constant(call, x, before, dims)
                                               : padded_by_repeating(call, x, before, dims, mode));
}

void trilu(KernelCall& call) {
  const Tensor& x = call.input(0);
  require(x.rank() >= 2, "the input must have rank 2 or more, not {}", x.rank());
  Tensor& y = call.output(0, x.dtype(), x.dims());
  if (x.size() == 0) return;
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const int64_t shift = std::clamp(call.has_input(1) ? int_input(call, 1) : 0, -rows, columns);
  const bool upper = flag(call, "upper", true);
  const size_t width = element_size(x.dtype());
  const std::byte* input = x.bytes().data();
  std::byte* output = y.mutable_bytes().data();
  for_each_lane(call, Lanes(x.dims(), x.rank() - 1), [&](int64_t row) {
    const int64_t diagonal = row % rows + shift;
    const int64_t begin = upper ? std::clamp<int64_t>(diagonal, 0, columns) : 0;
    const int64_t end = upper ? columns : std::clamp<int64_t>(diagonal + 1, 0, columns);
    const size_t first = (row * columns + begin) * width;
    std::memset(output + row * columns * width, 0, columns * width);
    std::memcpy(output + first, input + first, (end - begin) * width);
  });
}

int64_t block_size(const KernelCall& call) {
  require_rank(call.input(0), 4, "the input");
  const int64_t block = required_int(call, "blocksize");
  require(block > 0, "the block size must be positive, not {}", block);
  return block;
}

void depth_to_space(KernelCall& call) {
  const Tensor& x = call.input(0);
  const int64_t block = block_size(call);
  const int64_t area = checked_product(block, block);
  require(x.dim(1) % area == 0, "{} channels do not split into blocks of {}", x.dim(1), area);
  const int64_t depth = x.dim(1) / area;
  const Tensor moved =
      choice(call, "mode", {"DCR", "CRD"}) == 0
          ? permuted(call, x.reshaped({x.dim(0), block, block, depth, x.dim(2), x.dim(3)}),
                     {0, 3, 4, 1, 5, 2})
          : permuted(call, x.reshaped({x.dim(0), depth, block, block, x.dim(2), x.dim(3)}),
                     {0, 1, 4, 2, 5, 3});
  call.set_output(0, moved.reshaped({x.dim(0), depth, checked_product(x.dim(2), block),
                                     checked_product(x.dim(3), block)}));
}

void space_to_depth(KernelCall& call) {
  const Tensor& x = call.input(0);
  const int64_t block = block_size(call);
  require(x.dim(2) % block == 0 && x.dim(3) % block == 0,
          "an image of {} by {} does not split into blocks of {}", x.dim(2), x.dim(3), block);
  const int64_t height = x.dim(2) / block;
  const int64_t width = x.dim(3) / block;
  const Tensor moved = permuted(
      call, x.reshaped({x.dim(0), x.dim(1), height, block, width, block}),
      choice(call, "mode", {"DCR", "CRD"}) == 0 ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4});
  call.set_output(0, moved.reshaped({x.dim(0), product(moved.dims(), 1, 4), height, width}));
}

void reverse_sequence(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Ints axes = ops::axes_in(
      {call.node().int_attr("batch_axis", 1), call.node().int_attr("time_axis", 0)}, x.rank());
  const int64_t batch_axis = axes[0];
  const int64_t time_axis = axes[1];
  require_dims(call.input(1), {x.dim(batch_axis)}, "sequence_lens");
  Tensor y = copy_of(call, x);
  const Ints strides = strides_of(x.dims());
  const Ints lengths = x.size() > 0 ? ints_input(call, 1) : Ints();
  for (int64_t batch = 0; batch < std::ssize(lengths); ++batch) {
    const int64_t length = lengths[batch];
    require(length >= 0 && length <= x.dim(time_axis), "the length {} is out of range", length);
    const View to{strides, batch * strides[batch_axis]};
    const View from{with_size(strides, time_axis, -strides[time_axis]),
                    to.offset + (length - 1) * strides[time_axis]};
    copy_region(call, with_size(with_size(x.dims(), batch_axis, 1), time_axis, length), x, from, y,
                to);
  }
  call.set_output(0, std::move(y));
}

void tensor_scatter(KernelCall& call) {
  const Tensor& cache = call.input(0);
  const Tensor& update = call.input(1, cache.dtype());
  const int64_t axis = checked_axis(call.node().int_attr("axis", -2), cache.rank());
  const bool circular = choice(call, "mode", {"linear", "circular"}) == 1;
  require(axis > 0, "the sequence axis cannot be the batch axis");
  require_rank(update, cache.rank(), "the update");
  require_dims(update, with_size(cache.dims(), axis, update.dim(axis)), "the update");
  const int64_t capacity = cache.dim(axis);
  const int64_t length = update.dim(axis);
  require(length <= capacity, "an update of {} does not fit a cache of {}", length, capacity);
  if (call.has_input(2)) require_dims(call.input(2), {cache.dim(0)}, "write_indices");

  Tensor y = copy_of(call, cache);
  const Ints from = strides_of(update.dims());
  const Ints to = strides_of(cache.dims());
  for (int64_t batch = 0; batch < cache.dim(0) && update.size() > 0; ++batch) {
    int64_t start = call.has_input(2) ? call.input(2).int_at(batch) : 0;
    if (circular) start %= capacity;
    require(start >= 0 && (circular || start <= capacity - length),
            "writing {} positions at {} overruns a cache of {}", length, start, capacity);
    const auto write = [&](int64_t source, int64_t target, int64_t count) {
      copy_region(call, with_size(with_size(update.dims(), 0, 1), axis, count), update,
                  {from, batch * from[0] + source * from[axis]}, y,
                  {to, batch * to[0] + target * to[axis]});
    };
    const int64_t before_wrap = std::min(length, capacity - start);
    write(0, start, before_wrap);
    write(before_wrap, 0, length - before_wrap);
  }
  call.set_output(0, std::move(y));
}

}  // namespace

void add_movement_kernels(KernelTable& table) {
  table.add(moving({.op = "Expand", .since = 8}), expand);
  table.add(moving({.op = "Tile", .since = 6}), tile);
  table.add(moving({.op = "Concat", .raw_inputs = Positions::all()}), concat);
  table.add(moving({.op = "Split", .since = 2}), split_evenly_or_by_sizes);
  table.add(moving({.op = "Slice"}), slice);
  table.add(moving({.op = "Pad", .since = 2}), pad);
  table.add(moving({.op = "Trilu", .since = 14}), trilu);
  table.add(moving({.op = "DepthToSpace"}), depth_to_space);
  table.add(moving({.op = "SpaceToDepth"}), space_to_depth);
  table.add(moving({.op = "ReverseSequence", .since = 10}), reverse_sequence);
  table.add(moving({.op = "TensorScatter", .since = 24}), tensor_scatter);
}

}  // namespace onnx_opt::kernels
