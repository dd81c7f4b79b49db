// Elementwise operators whose operands broadcast.

#include <array>
#include <cmath>
#include <cstring>

#include "exec/in_place.hpp"
#include "exec/kernels/support.hpp"

namespace onnx_opt::kernels {
namespace {

/// Fills one run of the result. In a broadcast, each operand's step is 0 or 1.
using Loop = void (*)(const void* a, const void* b, void* result, const Run& run);

template <class T, class Function>
void loop(const void* left, const void* right, void* result, const Run& run) {
  const Function function{};
  using Result = std::conditional_t<std::is_same_v<decltype(function(T{}, T{})), bool>, uint8_t, T>;
  const T* __restrict a = static_cast<const T*>(left) + run.offset[0];
  const T* __restrict b = static_cast<const T*>(right) + run.offset[1];
  auto* __restrict y = static_cast<Result*>(result) + run.start;
  const int64_t count = run.length;
  if (run.step[0] == 0) {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Result>(function(a[0], b[i]));
  } else if (run.step[1] == 0) {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Result>(function(a[i], b[0]));
  } else {
    for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Result>(function(a[i], b[i]));
  }
}

/// One function's loops, for the types that it has.
struct Loops {
  Loop for_float = nullptr;
  Loop for_double = nullptr;
  Loop for_int64 = nullptr;
  Loop for_uint64 = nullptr;
  Loop for_bool = nullptr;
  bool gives_bool = false;
  int64_t cost = 1;

  Loop find(DType type) const {
    return type == DType::Float    ? for_float
           : type == DType::Double ? for_double
           : type == DType::Int64  ? for_int64
           : type == DType::UInt64 ? for_uint64
                                   : for_bool;
  }
};

template <class Function>
Loops integer_loops(Function /*function*/) {
  return {.for_int64 = loop<int64_t, Function>, .for_uint64 = loop<uint64_t, Function>};
}

template <class Function>
Loops number_loops(Function function) {
  Loops loops = integer_loops(function);
  loops.for_float = loop<float, Function>;
  loops.for_double = loop<double, Function>;
  loops.gives_bool = std::is_same_v<decltype(function(0.0, 0.0)), bool>;
  return loops;
}

template <class Function>
Loops bool_loops(Function /*function*/) {
  return {.for_bool = loop<uint8_t, Function>};
}

Tensor apply(const KernelCall& call, const Loops& loops, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) {
    fail("the operands are of different types, {} and {}", dtype_name(call.nominal_type()),
         dtype_name(b.dtype()));
  }
  const Ints dims = broadcast_dims(a.dims(), b.dims());
  Tensor y = call.allocate(loops.gives_bool ? DType::Bool : a.dtype(), dims);
  const std::array strides{broadcast_strides(a.dims(), dims), broadcast_strides(b.dims(), dims)};
  const Loop fill = loops.find(a.dtype());
  const void* left = a.bytes().data();
  const void* right = b.bytes().data();
  void* result = y.mutable_bytes().data();
  for_each_run(call, dims, strides, loops.cost,
               [&](const Run& run) { fill(left, right, result, run); });
  return y;
}

Kernel binary(const Loops& loops) {
  return [loops](KernelCall& call) {
    call.set_output(0, apply(call, loops, call.input(0), call.input(1)));
  };
}

Tensor fold_inputs(const KernelCall& call, const Loops& loops) {
  Tensor result = call.input(0);
  for (size_t index = 1; index < call.input_count(); ++index) {
    result = apply(call, loops, result, call.input(index));
  }
  return result;
}

Kernel variadic(const Loops& loops) {
  return [loops](KernelCall& call) { call.set_output(0, fold_inputs(call, loops)); };
}

constexpr auto kAdd = []<class T>(T a, T b) -> T { return static_cast<Wrapping<T>>(a) + b; };
constexpr auto kSubtract = []<class T>(T a, T b) -> T { return static_cast<Wrapping<T>>(a) - b; };
constexpr auto kMultiply = []<class T>(T a, T b) -> T { return static_cast<Wrapping<T>>(a) * b; };
constexpr auto kMax = [](auto a, auto b) { return larger(a, b); };
constexpr auto kMin = [](auto a, auto b) { return smaller(a, b); };

/// Dividing the lowest integer by -1 traps, so that divisor is set apart.
template <class T>
bool is_minus_one(T divisor) {
  require(divisor != 0, "integer division by zero");
  return std::is_signed_v<T> && divisor == static_cast<T>(-1);
}

constexpr auto kDivide = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    if (is_minus_one(b)) return kSubtract(T{0}, a);
  }
  return a / b;
};

/// Takes the sign of the dividend.
constexpr auto kRemainder = []<class T>(T a, T b) -> T {
  if constexpr (std::is_integral_v<T>) {
    return is_minus_one(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
};

/// Takes the sign of the divisor.
constexpr auto kModulo = []<class T>(T a, T b) -> T {
  const T rest = kRemainder(a, b);
  if (rest == 0) return static_cast<T>(std::copysign(0.0, b));
  return (rest > 0) != (b > 0) ? rest + b : rest;
};

constexpr auto kPower = []<class T>(T base, T exponent) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return exponent == 2   ? base * base
           : exponent == 3 ? base * base * base
                           : std::pow(base, exponent);
  } else {
    if (exponent < 1) return numeric_cast<T>(std::pow(static_cast<double>(base), exponent));
    uint64_t result = 1;
    for (uint64_t factor = base; exponent > 0; exponent /= 2, factor *= factor) {
      if (exponent % 2 == 1) result *= factor;
    }
    return static_cast<T>(result);
  }
};

void mod(KernelCall& call) {
  const Loops loops = flag(call, "fmod") ? number_loops(kRemainder) : number_loops(kModulo);
  call.set_output(0, apply(call, loops, call.input(0), call.input(1)));
}

void power(KernelCall& call) {
  const DType type = call.input(0).dtype();
  // The exponent's type is free of the base's, and a fraction must not be cut off.
  const DType common = is_integer(type) && is_float(call.input(1).dtype()) ? DType::Double : type;
  Loops loops = number_loops(kPower);
  loops.cost = 8;
  const Tensor y = apply(call, loops, converted(call, call.input(0), common),
                         converted(call, call.input(1), common));
  call.set_output(0, converted(call, y, type));
}

void mean(KernelCall& call) {
  const Tensor sum = fold_inputs(call, number_loops(kAdd));
  const Tensor count = Tensor::scalar(sum.dtype(), static_cast<double>(call.input_count()));
  call.set_output(0, apply(call, number_loops(kDivide), sum, count));
}

void clip(KernelCall& call) {
  Tensor y = call.input(0);
  const auto limit = [&](std::string_view attribute, size_t index, const Loops& loops) {
    if (const auto* bound = call.node().attribute<float>(attribute)) {
      y = apply(call, loops, y, Tensor::scalar(y.dtype(), *bound));
    } else if (call.has_input(index)) {
      y = apply(call, loops, y, single_input(call, index).reshaped({}));
    }
  };
  limit("min", 1, number_loops(kMax));
  limit("max", 2, number_loops(kMin));
  call.set_output(0, std::move(y));
}

void bit_shift(KernelCall& call) {
  const bool left = choice(call, "direction", {"LEFT", "RIGHT"}) == 0;
  const Loops loops =
      left ? integer_loops([](uint64_t x, uint64_t bits) { return bits < 64 ? x << bits : 0; })
           : integer_loops(
                 [](auto x, uint64_t bits) { return bits < 64 ? x >> bits : x >> 63 >> 1; });
  call.set_output(0, apply(call, loops, call.input(0), call.input(1)));
}

template <size_t kWidth>
void select(const uint8_t* condition, const std::byte* a, const std::byte* b, std::byte* y,
            const Run run) {
  for (int64_t i = 0; i < run.length; ++i) {
    const std::byte* chosen = condition[run.offset[0] + i * run.step[0]] != 0
                                  ? a + (run.offset[1] + i * run.step[1]) * kWidth
                                  : b + (run.offset[2] + i * run.step[2]) * kWidth;
    std::memmove(y + (run.start + i) * kWidth, chosen, kWidth);
  }
}

void where(KernelCall& call) {
  const Tensor& condition = call.input(0, DType::Bool);
  const Tensor& a = call.input(1);
  const Tensor& b = call.input(2, a.dtype());
  const Ints dims = broadcast_dims(condition.dims(), broadcast_dims(a.dims(), b.dims()));
  const std::array strides{broadcast_strides(condition.dims(), dims),
                           broadcast_strides(a.dims(), dims), broadcast_strides(b.dims(), dims)};
  const size_t width = element_size(a.dtype());
  const auto fill = width == 1   ? select<1>
                    : width == 2 ? select<2>
                    : width == 4 ? select<4>
                    : width == 8 ? select<8>
                                 : select<16>;
  const uint8_t* flags = condition.values<uint8_t>().data();
  const std::byte* if_true = a.bytes().data();
  const std::byte* if_false = b.bytes().data();
  std::byte* y = output_in_place(call, {1, 2}, a.dtype(), dims).mutable_bytes().data();
  for_each_run(call, dims, strides, 2,
               [&](const Run& run) { fill(flags, if_true, if_false, y, run); });
}

}  // namespace

void add_binary_kernels(KernelTable& table) {
  // Before opset 7, broadcasting was asked for by attributes and followed other rules.
  const auto add = [&](std::string_view op, int64_t since, TypeSet types, Kernel kernel) {
    table.add({.op = op, .since = since, .types = types}, std::move(kernel));
  };
  add("Add", 7, kNumbers, binary(number_loops(kAdd)));
  add("Sub", 7, kNumbers, binary(number_loops(kSubtract)));
  add("Mul", 7, kNumbers, binary(number_loops(kMultiply)));
  add("Div", 7, kNumbers, binary(number_loops(kDivide)));
  add("Mod", 10, kNumbers, mod);
  add("Pow", 7, kNumbers, power);
  add("PRelu", 7, kNumbers,
      binary(number_loops([](auto x, auto slope) { return x > 0 ? x : kMultiply(x, slope); })));
  add("Sum", 1, kFloats, variadic(number_loops(kAdd)));
  add("Mean", 1, kFloats, mean);
  add("Max", 1, kNumbers, variadic(number_loops(kMax)));
  add("Min", 1, kNumbers, variadic(number_loops(kMin)));
  add("Clip", 1, kNumbers, clip);

  table.add({.op = "Equal", .since = 7, .types = kNumbers, .strings_as_ids = true},
            binary(number_loops(std::equal_to())));
  add("Less", 7, kNumbers, binary(number_loops(std::less())));
  add("Greater", 7, kNumbers, binary(number_loops(std::greater())));
  add("LessOrEqual", 12, kNumbers, binary(number_loops(std::less_equal())));
  add("GreaterOrEqual", 12, kNumbers, binary(number_loops(std::greater_equal())));

  add("And", 7, {DType::Bool}, binary(bool_loops(std::logical_and())));
  add("Or", 7, {DType::Bool}, binary(bool_loops(std::logical_or())));
  add("Xor", 7, {DType::Bool}, binary(bool_loops([](bool a, bool b) { return a != b; })));
  add("BitwiseAnd", 18, kIntegers, binary(integer_loops(std::bit_and())));
  add("BitwiseOr", 18, kIntegers, binary(integer_loops(std::bit_or())));
  add("BitwiseXor", 18, kIntegers, binary(integer_loops(std::bit_xor())));
  add("BitShift", 11, kIntegers, bit_shift);

  table.add(
      {.op = "Where", .since = 9, .types = kPlainTypes, .typed_input = 1, .strings_as_ids = true},
      where);
}

}  // namespace onnx_opt::kernels
