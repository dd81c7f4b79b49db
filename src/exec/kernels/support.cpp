#include "exec/kernels/support.hpp"

#include "exec/thread_pool.hpp"

namespace onnx_opt::kernels {

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} is too large", a, b);
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t result = 0;
  require(!__builtin_mul_overflow(a, b, &result), "the size {} * {} is too large", a, b);
  return result;
}

int64_t checked_index(int64_t index, int64_t size) {
  require(-size <= index && index < size, "index {} is out of range for size {}", index, size);
  return index < 0 ? index + size : index;
}

int64_t checked_size(double size) {
  require(size >= 0 && size < 0x1p62, "{} is not a valid size", size);
  return static_cast<int64_t>(size);
}

ops::Operands operands_of(const KernelCall& call) {
  return {call.node(), [&call](size_t index) { return call.optional_input(index); }};
}

Ints ints_input(const KernelCall& call, size_t index) {
  const Tensor& tensor = call.input(index);
  if (!is_integer(tensor.dtype())) {
    fail("input {} must hold integers, not {}", index, dtype_name(tensor.dtype()));
  }
  return tensor.to_ints();
}

Ints ints_argument(const KernelCall& call, std::string_view attribute, size_t index) {
  return call.has_input(index) ? ints_input(call, index) : call.node().ints_attr(attribute);
}

const Tensor& single_input(const KernelCall& call, size_t index) {
  const Tensor& tensor = call.input(index);
  require(tensor.size() == 1, "input {} must be one element, not {}", index, tensor.size());
  return tensor;
}

int64_t int_input(const KernelCall& call, size_t index) {
  return single_input(call, index).int_at(0);
}

double double_input(const KernelCall& call, size_t index) {
  return single_input(call, index).double_at(0);
}

int64_t required_int(const KernelCall& call, std::string_view attribute) {
  const auto* value = call.node().attribute<int64_t>(attribute);
  if (!value) fail("the attribute '{}' is missing", attribute);
  return *value;
}

bool flag(const KernelCall& call, std::string_view attribute, bool fallback) {
  return call.node().int_attr(attribute, fallback ? 1 : 0) != 0;
}

DType type_attribute(const KernelCall& call, std::string_view attribute, DType fallback) {
  const auto type = static_cast<DType>(call.node().int_attr(attribute, 0));
  return type == DType::Undefined ? fallback : type;
}

void parallel_ranges(const KernelCall& call, int64_t count, int64_t cost,
                     const std::function<void(int64_t begin, int64_t end)>& body) {
  call.threads().parallel_for(count, cost, body);
}

Kernel by_type(void (*for_float)(KernelCall&), void (*for_double)(KernelCall&),
               size_t typed_input) {
  return [=](KernelCall& call) {
    (call.input(typed_input).dtype() == DType::Double ? for_double : for_float)(call);
  };
}

void require_type(const Tensor& tensor, DType type) {
  if (tensor.dtype() == type) return;
  fail("an input is {} where {} is needed", dtype_name(tensor.dtype()), dtype_name(type));
}

int64_t strided_offset(int64_t index, const Ints& dims, const Ints& strides) {
  int64_t offset = 0;
  for (size_t axis = dims.size(); axis-- > 0 && index > 0;) {
    offset += index % dims[axis] * strides[axis];
    index /= dims[axis];
  }
  return offset;
}

Lanes::Lanes(const Ints& dims, int64_t begin, int64_t end)
    : length(product(dims, begin, end)),
      stride(product(dims, end, std::ssize(dims))),
      count(checked_product(product(dims, 0, begin), stride)) {}

void for_each_lane(const KernelCall& call, const Lanes& lanes,
                   const std::function<void(int64_t lane)>& body) {
  if (lanes.length == 0) return;
  parallel_ranges(call, lanes.count, 4 * lanes.length, [&](int64_t begin, int64_t end) {
    for (int64_t lane = begin; lane < end; ++lane) body(lane);
  });
}

}  // namespace onnx_opt::kernels
