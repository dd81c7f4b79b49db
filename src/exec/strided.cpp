#include "exec/strided.hpp"

#include <algorithm>
#include <cstring>

#include "exec/program.hpp"

namespace onnx_opt {
namespace {

struct Axis {
  int64_t size = 1;
  std::array<int64_t, Run::kMaxOperands> stride{};
};

/// Innermost first, without axes of size 1, and with neighbours joined where every operand allows.
std::vector<Axis> merged_axes(const Ints& dims, std::span<const Ints> strides) {
  std::vector<Axis> axes;
  axes.reserve(dims.size() + 1);
  for (size_t position = dims.size(); position-- > 0;) {
    if (dims[position] == 1) continue;
    Axis axis{.size = dims[position]};
    bool continues = !axes.empty();
    for (size_t operand = 0; operand < strides.size(); ++operand) {
      axis.stride.at(operand) = strides[operand][position];
      continues =
          continues && axis.stride[operand] == axes.back().stride[operand] * axes.back().size;
    }
    if (continues) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

void walk(const std::vector<Axis>& axes, int64_t begin, int64_t end,
          const std::function<void(const Run&)>& body) {
  Run run{.start = begin, .step = axes[0].stride};
  Ints index(axes.size());
  const auto move = [&](size_t axis, int64_t distance) {
    index[axis] += distance;
    for (size_t operand = 0; operand < Run::kMaxOperands; ++operand) {
      run.offset[operand] += distance * axes[axis].stride[operand];
    }
  };
  int64_t rest = begin;
  for (size_t axis = 0; rest > 0; ++axis) {
    move(axis, rest % axes[axis].size);
    rest /= axes[axis].size;
  }
  while (true) {
    run.length = std::min(axes[0].size - index[0], end - run.start);
    body(run);
    run.start += run.length;
    if (run.start == end) return;
    size_t axis = 0;
    do {
      move(axis, -index[axis]);
      ++axis;
    } while (index[axis] + 1 == axes[axis].size);
    move(axis, 1);
  }
}

/// Calls `body` with the size as a compile-time constant where it is a usual element size, so that
/// memcpy becomes one unaligned move.
template <class Body>
void with_known_size(size_t size, const Body& body) {
  switch (size) {
    case 1:
      return body(std::integral_constant<int64_t, 1>());
    case 2:
      return body(std::integral_constant<int64_t, 2>());
    case 4:
      return body(std::integral_constant<int64_t, 4>());
    case 8:
      return body(std::integral_constant<int64_t, 8>());
    default:
      return body(static_cast<int64_t>(size));
  }
}

void copy_run(const std::byte* __restrict from, int64_t from_step, std::byte* __restrict to,
              int64_t to_step, int64_t length, size_t width) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, length * width);
    return;
  }
  with_known_size(width, [=](auto size) {
    if (from_step == 0 && to_step == 1 && size <= 8) {
      // Read once, so that the loop vectorizes.
      uint64_t value = 0;
      std::memcpy(&value, from, size);
      for (int64_t i = 0; i < length; ++i) std::memcpy(to + i * size, &value, size);
      return;
    }
    for (int64_t i = 0; i < length; ++i) {
      std::memcpy(to + i * to_step * size, from + i * from_step * size, size);
    }
  });
}

bool is_dense(const Ints& dims, const Ints& strides) {
  int64_t expected = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (dims[axis] != 1 && strides[axis] != expected) return false;
    expected *= dims[axis];
  }
  return true;
}

/// Whether a copy is quicker along the last axis but one, as in DepthToSpace, where the last has
/// two elements.
bool has_short_runs(const Ints& dims, std::span<const Ints> strides) {
  constexpr int64_t kShort = 4;
  constexpr int64_t kLong = 8;
  if (dims.size() < 2 || dims.back() > kShort || dims[dims.size() - 2] < kLong) return false;
  const auto continues = [&](const Ints& steps) {
    return steps[dims.size() - 2] == steps.back() * dims.back();
  };
  return !std::ranges::all_of(strides, continues);
}

bool is_packed(DType type) { return type != DType::String && bit_width(type) < 8; }

Tensor copy_string_view(const KernelCall& call, const Tensor& source, const Ints& dims,
                        const Ints& strides, int64_t offset) {
  call.runtime().buffers.check_size(DType::String, dims);
  std::vector<std::string> strings(element_count(dims));
  for_each_run(call, dims, {&strides, 1}, 1, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      strings[run.start + i] = source.strings()[offset + run.offset[0] + i * run.step[0]];
    }
  });
  return Tensor::from_strings(dims, std::move(strings));
}

}  // namespace

void for_each_run(const KernelCall& call, const Ints& dims, std::span<const Ints> strides,
                  int64_t cost, const std::function<void(const Run&)>& body) {
  const int64_t count = element_count(dims);
  if (count == 0) return;
  const std::vector<Axis> axes = merged_axes(dims, strides);
  call.threads().parallel_for(count, cost,
                              [&](int64_t begin, int64_t end) { walk(axes, begin, end, body); });
}

bool next_index(Ints& index, const Ints& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

size_t element_size(DType type) {
  if (bit_width(type) < 8) fail<Unsupported>("{} elements are not supported", dtype_name(type));
  return bit_width(type) / 8;
}

void copy_region(const KernelCall& call, const Ints& dims, const Tensor& source, const View& from,
                 Tensor& target, const View& to) {
  const auto width = static_cast<int64_t>(element_size(source.dtype()));
  const std::byte* input = source.bytes().data();
  std::byte* output = target.mutable_bytes().data();
  Ints order = dims;
  std::array strides{from.strides, to.strides};
  if (has_short_runs(dims, strides)) {
    for (Ints* axes : {&order, &strides[0], &strides[1]}) {
      std::iter_swap(axes->end() - 2, axes->end() - 1);
    }
  }
  for_each_run(call, order, strides, 1, [&](const Run& run) {
    copy_run(input + (from.offset + run.offset[0]) * width, run.step[0],
             output + (to.offset + run.offset[1]) * width, run.step[1], run.length, width);
  });
}

Tensor copy_view(const KernelCall& call, const Tensor& source, Ints dims, const Ints& strides,
                 int64_t offset) {
  const DType type = source.dtype();
  if (type == DType::String) return copy_string_view(call, source, dims, strides, offset);
  if (element_count(dims) == 0) return call.allocate(type, std::move(dims));
  if (is_packed(type)) {
    const Tensor wide = converted(call, source, is_float(type) ? DType::Float : DType::Int8);
    return converted(call, copy_view(call, wide, std::move(dims), strides, offset), type);
  }
  if (is_dense(dims, strides)) {
    const std::byte* first = source.bytes().data() + offset * element_size(type);
    return {type, std::move(dims), source.storage(), first};
  }
  Tensor result = call.allocate(type, dims);
  copy_region(call, dims, source, {strides, offset}, result, {strides_of(dims)});
  return result;
}

Tensor expanded(const KernelCall& call, const Tensor& source, const Ints& dims) {
  return copy_view(call, source, dims, broadcast_strides(source.dims(), dims));
}

Tensor copy_of(const KernelCall& call, const Tensor& x) {
  Tensor copy = call.allocate(x.dtype(), x.dims());
  const View whole{strides_of(x.dims())};
  copy_region(call, x.dims(), x, whole, copy, whole);
  return copy;
}

Tensor filled(const KernelCall& call, const Tensor& value, const Ints& dims) {
  require(value.size() == 1, "a fill value must be one element, not {}", value.size());
  return copy_view(call, value, dims, Ints(dims.size(), 0));
}

Tensor permuted(const KernelCall& call, const Tensor& source, const Ints& permutation) {
  const Ints source_strides = strides_of(source.dims());
  Ints dims;
  Ints strides;
  for (const int64_t axis : permutation) {
    dims.push_back(source.dim(axis));
    strides.push_back(source_strides[axis]);
  }
  return copy_view(call, source, std::move(dims), strides);
}

Tensor narrowed(const KernelCall& call, const Tensor& source, int64_t axis, int64_t begin,
                int64_t length) {
  const Ints strides = strides_of(source.dims());
  const int64_t offset = source.size() == 0 ? 0 : begin * strides[axis];
  return copy_view(call, source, with_size(source.dims(), axis, length), strides, offset);
}

Tensor take(const KernelCall& call, const Tensor& source, int64_t axis,
            std::span<const int64_t> positions) {
  const auto count = std::ssize(positions);
  Tensor result = call.allocate(source.dtype(), with_size(source.dims(), axis, count));
  if (result.size() == 0) return result;
  const int64_t inner = product(source.dims(), axis + 1, source.rank());
  const int64_t length = source.dim(axis);
  const std::byte* input = source.bytes().data();
  std::byte* output = result.mutable_bytes().data();
  call.threads().parallel_for(result.size() / inner, inner + 1, [&](int64_t begin, int64_t end) {
    with_known_size(inner * element_size(source.dtype()), [&](auto size) {
      for (int64_t block = begin; block < end;) {
        const int64_t row = block / count;
        const std::byte* row_input = input + row * length * size;
        const int64_t row_end = std::min(end, (row + 1) * count);
        for (const int64_t* position = &positions[block - row * count]; block < row_end; ++block) {
          std::memcpy(output + block * size, row_input + *position++ * size, size);
        }
      }
    });
  });
  return result;
}

Tensor concatenated(const KernelCall& call, std::span<const Tensor> parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  const Tensor& first = parts.front();
  axis = checked_axis(axis, first.rank());
  Ints dims = first.dims();
  int64_t total = 0;
  for (const Tensor& part : parts) {
    require(part.dtype() == first.dtype(), "the parts are of different types");
    require_rank(part, first.rank(), "each part");
    dims[axis] = part.dim(axis);
    require_dims(part, dims, "each part");
    require(!__builtin_add_overflow(total, part.dim(axis), &total), "the result is too large");
  }
  dims[axis] = total;
  for (const Tensor& part : parts) {
    if (part.dim(axis) == total) return part;
  }

  Tensor result = call.allocate(first.dtype(), dims);
  if (result.size() == 0) return result;
  View to{strides_of(dims)};
  for (const Tensor& part : parts) {
    copy_region(call, part.dims(), part, {strides_of(part.dims())}, result, to);
    to.offset += part.dim(axis) * to.strides[axis];
  }
  return result;
}

Tensor stacked(const KernelCall& call, std::vector<Tensor> parts, int64_t axis) {
  for (Tensor& part : parts) {
    require(static_cast<bool>(part), "only tensors can be stacked");
    part = part.reshaped(with_axis(part.dims(), checked_axis(axis, part.rank() + 1), 1));
  }
  return concatenated(call, parts, axis);
}

std::vector<Tensor> split(const KernelCall& call, const Tensor& source, int64_t axis,
                          const Ints& sizes) {
  const auto refuse = [&] {
    fail("the sizes {} do not add up to {}", list_text(sizes), source.dim(axis));
  };
  std::vector<Tensor> parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > source.dim(axis) - begin) refuse();
    parts.push_back(narrowed(call, source, axis, begin, size));
    begin += size;
  }
  if (begin != source.dim(axis)) refuse();
  return parts;
}

Ints with_axis(Ints dims, int64_t axis, int64_t size) {
  dims.insert(dims.begin() + axis, size);
  return dims;
}

Ints without_axis(Ints dims, int64_t axis) {
  dims.erase(dims.begin() + axis);
  return dims;
}

Ints with_size(Ints dims, int64_t axis, int64_t size) {
  dims[axis] = size;
  return dims;
}

}  // namespace onnx_opt
