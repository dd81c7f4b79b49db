// Operators that apply a function to each element.

#include <cmath>

#include "exec/kernels/support.hpp"

namespace onnx_opt::kernels {
namespace {

/// Of a call into the maths library, as ThreadPool counts cost.
constexpr int64_t kCost = 8;

/// Writes `count` results for the elements at `input`; `a` and `b` are the node's attributes.
using Loop = void (*)(const void* input, void* output, int64_t count, float a, float b);

template <class T, class Function>
void loop(const void* input, void* output, int64_t count, float a, float b) {
  const auto apply = [=](T x) {
    if constexpr (std::is_invocable_v<Function, T>) {
      return Function()(x);
    } else {
      return Function()(x, static_cast<T>(a), static_cast<T>(b));
    }
  };
  using Result = std::conditional_t<std::is_same_v<decltype(apply(T{})), bool>, uint8_t, T>;
  const T* __restrict x = static_cast<const T*>(input);
  auto* __restrict y = static_cast<Result*>(output);
  for (int64_t i = 0; i < count; ++i) y[i] = static_cast<Result>(apply(x[i]));
}

struct Parameter {
  std::string_view attribute;
  float fallback = 0;

  float of(const Node& node) const {
    const auto* whole = node.attribute<int64_t>(attribute);
    return whole ? static_cast<float>(*whole) : node.float_attr(attribute, fallback);
  }
};

struct Operator {
  std::string_view op;
  int64_t since = 1;
  Parameter a = {};
  Parameter b = {};
  bool gives_bool = false;
};

void add_loop(KernelTable& table, const Operator& op, DType type, Loop run) {
  table.add({.op = op.op, .since = op.since, .types = {type}}, [=](KernelCall& call) {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0, op.gives_bool ? DType::Bool : type, x.dims());
    const float a = op.a.of(call.node());
    const float b = op.b.of(call.node());
    parallel_ranges(call, x.size(), kCost, [&](int64_t begin, int64_t end) {
      run(x.bytes().data() + begin * element_size(type),
          y.mutable_bytes().data() + begin * element_size(y.dtype()), end - begin, a, b);
    });
  });
}

/// Registers `Function`, which takes an element and perhaps the two parameters, for each T.
template <class... T, class Function>
void add_for(KernelTable& table, const Operator& op, Function /*function*/) {
  (add_loop(table, op, kDTypeOf<T>, loop<T, Function>), ...);
}

template <class Function>
void add_real(KernelTable& table, const Operator& op, Function function) {
  add_for<float, double>(table, op, function);
}

/// Integers come first, so that narrow ones widen to int64 and not to a float.
template <class Function>
void add_numeric(KernelTable& table, const Operator& op, Function function) {
  add_for<int64_t, uint64_t, float, double>(table, op, function);
}

template <class T>
T negated(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T>
T softplus(T x) {
  return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x));
}

template <class T>
T clamp_to_unit(T x) {
  return smaller<T>(larger<T>(x, 0), 1);
}

void add_arithmetic(KernelTable& table) {
  add_numeric(table, {"Neg"}, [](auto x) { return negated(x); });
  add_numeric(table, {"Abs"}, []<class T>(T x) -> T {
    return x > 0 ? x : x == 0 ? 0 : negated(x);
  });
  add_numeric(table, {"Sign", 9}, []<class T>(T x) -> T { return x > 0 ? 1 : T{0} > x ? -1 : x; });
  add_real(table, {"Reciprocal"}, [](auto x) { return 1 / x; });
  add_real(table, {"Floor"}, [](auto x) { return std::floor(x); });
  add_real(table, {"Ceil"}, [](auto x) { return std::ceil(x); });
  add_real(table, {"Round", 11}, [](auto x) { return std::nearbyint(x); });
  add_real(table, {"Sqrt"}, [](auto x) { return std::sqrt(x); });
  add_real(table, {"Exp"}, [](auto x) { return std::exp(x); });
  add_real(table, {"Log"}, [](auto x) { return std::log(x); });
  add_real(table, {"Expm1", 29}, [](auto x) { return std::expm1(x); });
  add_real(table, {"Log1p", 29}, [](auto x) { return std::log1p(x); });
  add_real(table, {"Erf", 9}, [](auto x) { return std::erf(x); });
  add_for<int64_t, uint64_t>(table, {"BitwiseNot", 18}, [](auto x) { return ~x; });
}

void add_trigonometry(KernelTable& table) {
  add_real(table, {"Sin", 7}, [](auto x) { return std::sin(x); });
  add_real(table, {"Cos", 7}, [](auto x) { return std::cos(x); });
  add_real(table, {"Tan", 7}, [](auto x) { return std::tan(x); });
  add_real(table, {"Asin", 7}, [](auto x) { return std::asin(x); });
  add_real(table, {"Acos", 7}, [](auto x) { return std::acos(x); });
  add_real(table, {"Atan", 7}, [](auto x) { return std::atan(x); });
  add_real(table, {"Sinh", 9}, [](auto x) { return std::sinh(x); });
  add_real(table, {"Cosh", 9}, [](auto x) { return std::cosh(x); });
  add_real(table, {"Tanh"}, [](auto x) { return std::tanh(x); });
  add_real(table, {"Asinh", 9}, [](auto x) { return std::asinh(x); });
  add_real(table, {"Acosh", 9}, [](auto x) { return std::acosh(x); });
  add_real(table, {"Atanh", 9}, [](auto x) { return std::atanh(x); });
}

void add_activations(KernelTable& table) {
  add_for<int64_t, float, double>(table, {"Relu"}, []<class T>(T x) -> T { return x < 0 ? 0 : x; });
  add_real(table, {"Sigmoid"}, [](auto x) { return sigmoid(x); });
  add_real(table, {"Softplus"}, [](auto x) { return softplus(x); });
  add_real(table, {"Softsign"}, [](auto x) { return x / (1 + std::abs(x)); });
  add_real(table, {"Mish", 18}, [](auto x) { return x * std::tanh(softplus(x)); });
  add_real(table, {"HardSwish", 14}, [](auto x) { return x * clamp_to_unit((x + 3) / 6); });
  add_real(table, {"HardSigmoid", 1, {"alpha", 0.2F}, {"beta", 0.5F}},
           [](auto x, auto alpha, auto beta) { return clamp_to_unit(alpha * x + beta); });
  add_real(table, {"LeakyRelu", 1, {"alpha", 0.01F}},
           [](auto x, auto alpha, auto) { return x < 0 ? alpha * x : x; });
  add_real(table, {"ThresholdedRelu", 10, {"alpha", 1}},
           [](auto x, auto alpha, auto) { return x > alpha ? x : 0; });
  add_real(table, {"Elu", 1, {"alpha", 1}},
           [](auto x, auto alpha, auto) { return x < 0 ? alpha * std::expm1(x) : x; });
  add_real(table, {"Celu", 12, {"alpha", 1}},
           [](auto x, auto alpha, auto) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
  add_real(
      table, {"Selu", 6, {"alpha", 1.6732632F}, {"gamma", 1.050701F}},
      [](auto x, auto alpha, auto gamma) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
  add_real(table, {"Swish", 24, {"alpha", 1}},
           [](auto x, auto alpha, auto) { return x * sigmoid(alpha * x); });
  add_real(table, {"Shrink", 9, {"lambd", 0.5F}, {"bias", 0}}, [](auto x, auto lambda, auto bias) {
    return x < -lambda ? x + bias : x > lambda ? x - bias : 0;
  });
}

void add_predicates(KernelTable& table) {
  add_real(table, {.op = "IsNaN", .since = 9, .gives_bool = true},
           [](auto x) { return std::isnan(x); });
  add_real(table,
           {.op = "IsInf",
            .since = 10,
            .a = {"detect_negative", 1},
            .b = {"detect_positive", 1},
            .gives_bool = true},
           [](auto x, auto negative, auto positive) {
             return std::isinf(x) && (x < 0 ? negative : positive) != 0;
           });
  const auto is_false = [](uint8_t x) { return x == 0; };
  add_loop(table, {"Not"}, DType::Bool, loop<uint8_t, decltype(is_false)>);
}

}  // namespace

void add_unary_kernels(KernelTable& table) {
  add_arithmetic(table);
  add_trigonometry(table);
  add_activations(table);
  add_predicates(table);
}

}  // namespace onnx_opt::kernels
