#include "exec/kernels/products/weights.hpp"

namespace onnx_opt::kernels {
namespace {

template <class T>
Matrix<T> as_matrix(const Tensor& tensor, bool transposed) {
  const auto stored = Matrix<T>::dense(elements<T>(tensor), tensor.dim(0), tensor.dim(1));
  return transposed ? stored.transposed() : stored;
}

template <class T>
Tensor packed_copy(const KernelCall& call, const Tensor& weight, bool transposed) {
  const Tensor wide = widened(call, weight, kDTypeOf<T>);
  const Matrix<T> b = as_matrix<T>(wide, transposed);
  Tensor packed = call.allocate(kDTypeOf<T>, {packed_count(b)});
  pack(b, writable<T>(packed), call.threads());
  weight.release_pages();
  return packed;
}

/// Goes through the weight in file order, and gives back the pages of each slab that is done.
template <class T>
void multiply_by_slabs(const KernelCall& call, const Tensor& weight, bool transposed,
                       const Product<T>& whole) {
  const bool in_memory = !weight.is_mapped() && weight.dtype() == kDTypeOf<T>;
  const int64_t row_bytes = std::max<int64_t>(1, weight.dim(1) * sizeof(T));
  const int64_t fitting = in_memory ? weight.dim(0) : kSlabBytes / row_bytes;
  // Each slab passes over all of `a` or all of `c`, which a thin one would not repay.
  const int64_t step = even_share(weight.dim(0), std::max(fitting, 2 * whole.a.rows), 16);
  for (int64_t first = 0; first == 0 || first < weight.dim(0); first += step) {
    const int64_t count = std::min(step, weight.dim(0) - first);
    const Tensor slab = leading_range(weight, first, count);
    const Tensor wide = widened(call, slab, kDTypeOf<T>);
    Product<T> part = whole;
    part.b = as_matrix<T>(wide, transposed);
    if (transposed) {
      part.c += first;
      if (part.column_bias) part.column_bias += first;
    } else {
      part.a = whole.a.column_range(first, count);
      if (first + count < weight.dim(0)) part.activation = {};
      if (first > 0) {
        part.accumulate = true;
        part.column_bias = part.row_bias = nullptr;
      }
    }
    multiply(part, &call.threads());
    if (count < weight.dim(0)) slab.release_pages();
  }
}

}  // namespace

Tensor widened(const KernelCall& call, const Tensor& raw, DType type) {
  if (raw.dtype() == type) return raw;
  const bool narrower = bit_width(raw.dtype()) < bit_width(type) && raw.dtype() != DType::Float;
  if (!narrower) require_type(raw, type);
  return converted(call, raw.aligned(), type);
}

Tensor widened_input(const KernelCall& call, size_t index, DType type) {
  const Tensor& raw = call.input(index);
  if (raw.dtype() == type) return raw;
  return *call.packed(index, [&] { return widened(call, raw, type); });
}

Tensor leading_range(const Tensor& tensor, int64_t first, int64_t count) {
  Ints dims = tensor.dims();
  dims[0] = count;
  const size_t offset = packed_size(tensor.dtype(), first * product(dims, 1, tensor.rank()));
  return {tensor.dtype(), std::move(dims), tensor.storage(), tensor.bytes().data() + offset};
}

template <class T>
void multiply_by_input(const KernelCall& call, size_t index, int64_t rows, int64_t columns,
                       bool transposed, Product<T> product) {
  const Tensor weight = call.input(index).reshaped({rows, columns});
  // A single column is multiplied as a row, for which it is not packed.
  if (!call.keeps(index) || (transposed ? rows : columns) <= 1 || weight.size() == 0) {
    return multiply_by_slabs(call, weight, transposed, product);
  }
  const auto packed = call.packed(index, [&] { return packed_copy<T>(call, weight, transposed); });
  const auto shape = Matrix<T>::dense(nullptr, rows, columns);
  product.b = transposed ? shape.transposed() : shape;
  product.packed_b = elements<T>(*packed);
  multiply(product, &call.threads());
}

template void multiply_by_input(const KernelCall&, size_t, int64_t, int64_t, bool, Product<float>);
template void multiply_by_input(const KernelCall&, size_t, int64_t, int64_t, bool, Product<double>);

}  // namespace onnx_opt::kernels
