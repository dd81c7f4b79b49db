#include <cstring>
#include <numeric>

#include "exec/kernels/vectors.hpp"

namespace onnx_opt::kernels {
namespace {

Ints permutation(const Node& node, int64_t rank) {
  Ints axes(rank);
  std::iota(axes.rbegin(), axes.rend(), 0);
  Ints perm = node.ints_attr("perm", axes);
  if (!std::ranges::is_permutation(perm, axes)) {
    fail("perm {} is not an order of {} axes", list_text(perm), rank);
  }
  return perm;
}

/// The result's axes and their strides in the source, without those of size 1, and with those that
/// stay neighbours merged.
struct MergedAxes {
  Ints dims;
  Ints strides;

  void append(int64_t size, int64_t stride) {
    if (size == 1) return;
    if (!dims.empty() && strides.back() == size * stride) {
      dims.back() *= size;
      strides.back() = stride;
    } else {
      dims.push_back(size);
      strides.push_back(stride);
    }
  }
};

/// Transposes one block; the strides count elements, and `rows` and `columns` are the source's.
using BlockTranspose = void (*)(const std::byte* from, int64_t from_stride, std::byte* to,
                                int64_t to_stride, int64_t rows, int64_t columns);

template <class T>
void transpose_in_vectors(const std::byte* from, int64_t from_stride, std::byte* to,
                          int64_t to_stride, int64_t rows, int64_t columns) {
  loops<T>().transpose(reinterpret_cast<const T*>(from), from_stride, reinterpret_cast<T*>(to),
                       to_stride, rows, columns);
}

template <size_t Width>
void transpose_singly(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                      int64_t rows, int64_t columns) {
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to + (column * to_stride + row) * Width,
                  from + (row * from_stride + column) * Width, Width);
    }
  }
}

BlockTranspose block_transpose(DType type) {
  switch (bit_width(type)) {
    case 8:
      return transpose_singly<1>;
    case 16:
      return transpose_singly<2>;
    case 32:
      return transpose_in_vectors<float>;
    case 64:
      return transpose_in_vectors<double>;
    default:
      return nullptr;
  }
}

/// Exchanges the axis that is dense in the source with the last, in blocks that fit the cache.
void transpose_blocks(const KernelCall& call, MergedAxes view, BlockTranspose transpose,
                      const Tensor& x, Tensor& y) {
  constexpr int64_t kSide = 64;
  const int64_t width = bit_width(x.dtype()) / 8;
  Ints to_strides = strides_of(view.dims);
  const size_t dense = std::ranges::find(view.strides, 1) - view.strides.begin();
  const int64_t rows = view.dims.back();
  const int64_t columns = view.dims[dense];
  const int64_t from_stride = view.strides.back();
  const int64_t to_stride = to_strides[dense];
  // From here on the view counts blocks.
  for (const size_t axis : {dense, view.dims.size() - 1}) {
    view.dims[axis] = divide_up(view.dims[axis], kSide);
    view.strides[axis] *= kSide;
    to_strides[axis] *= kSide;
  }
  const int64_t blocks_per_column = product(view.dims, dense + 1, view.dims.size());
  const std::byte* const from = x.bytes().data();
  std::byte* const to = y.mutable_bytes().data();
  const int64_t blocks = element_count(view.dims);
  for_each_index(call, blocks, x.size() / blocks, [&](int64_t block) {
    const int64_t row = block % view.dims.back() * kSide;
    const int64_t column = block / blocks_per_column % view.dims[dense] * kSide;
    transpose(from + strided_offset(block, view.dims, view.strides) * width, from_stride,
              to + strided_offset(block, view.dims, to_strides) * width, to_stride,
              std::min(kSide, rows - row), std::min(kSide, columns - column));
  });
}

void transpose(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Ints strides = strides_of(x.dims());
  Ints dims;
  MergedAxes view;
  for (const int64_t axis : permutation(call.node(), x.rank())) {
    dims.push_back(x.dim(axis));
    if (x.size() > 0) view.append(x.dim(axis), strides[axis]);
  }
  if (view.dims.size() <= 1) return call.set_output(0, x.reshaped(dims).aligned());
  const BlockTranspose block = block_transpose(x.dtype());
  if (!block || view.strides.back() == 1) {
    return call.set_output(0, copy_view(call, x, view.dims, view.strides).reshaped(dims));
  }
  transpose_blocks(call, view, block, x, call.output(0, x.dtype(), dims));
}

}  // namespace

void add_transpose_kernels(KernelTable& table) {
  table.add(moving({.op = "Transpose"}), transpose);
}

}  // namespace onnx_opt::kernels
