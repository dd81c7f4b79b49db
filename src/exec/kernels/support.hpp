#pragma once

// What all kernels share: reading operands, choosing a C++ type, and safe arithmetic.

#include <functional>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "exec/convert.hpp"
#include "exec/kernel.hpp"
#include "exec/strided.hpp"
#include "ops/operands.hpp"

namespace onnx_opt::kernels {

/// The types whose elements are whole bytes.
inline constexpr TypeSet kPlainTypes =
    kNumbers |
    TypeSet{DType::Bool,       DType::Int8,           DType::Int16,          DType::Int32,
            DType::UInt8,      DType::UInt16,         DType::UInt32,         DType::Float16,
            DType::BFloat16,   DType::Complex64,      DType::Complex128,     DType::Float8E4M3FN,
            DType::Float8E5M2, DType::Float8E4M3FNUZ, DType::Float8E5M2FNUZ, DType::Float8E8M0};

/// For a kernel that only moves the elements of input 0 about, as bytes at any alignment.
constexpr KernelSpec moving(KernelSpec spec) {
  spec.types = kPlainTypes;
  spec.raw_inputs = spec.raw_inputs | Positions{0};
  spec.strings_as_ids = true;
  return spec;
}

/// Calls `body` with a zero of the C++ type of `type`, which must be one of kFloats.
template <class Body>
void with_float_type(DType type, const Body& body) {
  if (type == DType::Float) return body(float{});
  body(double{});
}
/// The same for kIntegers.
template <class Body>
void with_integer_type(DType type, const Body& body) {
  if (type == DType::Int64) return body(int64_t{});
  body(uint64_t{});
}
/// The same for kNumbers.
template <class Body>
void with_number_type(DType type, const Body& body) {
  if (kFloats.contains(type)) return with_float_type(type, body);
  with_integer_type(type, body);
}

/// A type in which sums and products of T wrap around rather than being undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

/// Both pass a NaN on, whichever side it is on.
template <class T>
T larger(T a, T b) {
  return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}
template <class T>
T smaller(T a, T b) {
  return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

/// Keys' cubic convolution kernel with coefficient `a`, at a distance of at least 0.
inline double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

/// Both throw Error on overflow.
int64_t checked_sum(int64_t a, int64_t b);
int64_t checked_product(int64_t a, int64_t b);
/// Counts a negative index from the end. Throws Error unless the result is in [0, size).
int64_t checked_index(int64_t index, int64_t size);
/// A size that was computed in floating point. Throws Error if it is negative, NaN or huge.
int64_t checked_size(double size);

/// The call as the decoders of src/ops read it.
ops::Operands operands_of(const KernelCall& call);
/// The elements of an integer input.
Ints ints_input(const KernelCall& call, size_t index);
/// The list in `attribute`, or else in input `index` (where later opsets put it), or else nothing.
Ints ints_argument(const KernelCall& call, std::string_view attribute, size_t index);
/// An input of exactly one element.
const Tensor& single_input(const KernelCall& call, size_t index);
int64_t int_input(const KernelCall& call, size_t index);
double double_input(const KernelCall& call, size_t index);
/// Throws Error if the attribute is absent.
int64_t required_int(const KernelCall& call, std::string_view attribute);
bool flag(const KernelCall& call, std::string_view attribute, bool fallback = false);
DType type_attribute(const KernelCall& call, std::string_view attribute, DType fallback);

/// The enumerator, or the position, of a string attribute among `names`. The first is its default.
template <class Enum = size_t>
Enum choice(const KernelCall& call, std::string_view attribute,
            std::initializer_list<std::string_view> names) {
  return operands_of(call).choice<Enum>(attribute, names);
}

/// A kernel that runs one of two instances of a template, by the type of input `typed_input`.
Kernel by_type(void (*for_float)(KernelCall&), void (*for_double)(KernelCall&),
               size_t typed_input = 0);

/// Throws Error unless `tensor` holds T.
void require_type(const Tensor& tensor, DType type);

/// The elements of `tensor`, at whatever alignment they have; null for an omitted tensor.
template <class T>
const T* elements(const Tensor& tensor) {
  if (!tensor) return nullptr;
  require_type(tensor, kDTypeOf<T>);
  return reinterpret_cast<const T*>(tensor.bytes().data());
}

template <class T>
T* writable(Tensor& tensor) {
  return tensor.mutable_values<T>().data();
}

/// Allocates an output and returns its elements.
template <class T>
T* make_output(KernelCall& call, size_t index, Ints dims) {
  return writable<T>(call.output(index, kDTypeOf<T>, std::move(dims)));
}

/// An optional input that must be a vector of `length`; null if it is omitted.
template <class T>
const T* optional_vector(const KernelCall& call, size_t index, int64_t length,
                         std::string_view what) {
  const Tensor& vector = call.optional_input(index);
  if (vector) require_dims(vector, {length}, what);
  return elements<T>(vector);
}

/// The offset of element number `index` of a row-major array of `dims` that has these `strides`.
int64_t strided_offset(int64_t index, const Ints& dims, const Ints& strides);

/// ThreadPool::parallel_for behind a plain function, which compiles faster.
void parallel_ranges(const KernelCall& call, int64_t count, int64_t cost,
                     const std::function<void(int64_t begin, int64_t end)>& body);

/// A tensor seen as lanes of `length` elements that lie `stride` apart: one lane for each position
/// in the axes outside [begin, end).
struct Lanes {
  Lanes(const Ints& dims, int64_t begin, int64_t end);
  Lanes(const Ints& dims, int64_t axis) : Lanes(dims, axis, axis + 1) {}

  int64_t first(int64_t lane) const { return lane / stride * length * stride + lane % stride; }

  int64_t length;
  int64_t stride;
  int64_t count;
};
void for_each_lane(const KernelCall& call, const Lanes& lanes,
                   const std::function<void(int64_t lane)>& body);

}  // namespace onnx_opt::kernels
