// The Gelu family, and vectorized float32 paths of the commonest elementwise operators.

#include <limits>

#include "exec/in_place.hpp"
#include "exec/kernels/vectors.hpp"

namespace onnx_opt::kernels {
namespace {

using enum Activation::Kind;

template <class T>
void apply(KernelCall& call, const Activation& activation) {
  const Tensor& x = call.input(0);
  activate(call, activation, elements<T>(x), elements_in_place<T>(call), x.size());
}

Activation gelu_form(const KernelCall& call) {
  return {choice(call, "approximate", {"none", "tanh"}) == 0 ? Gelu : GeluTanh};
}

template <class T>
void gelu(KernelCall& call) {
  apply<T>(call, gelu_form(call));
}

/// SwiGLU and GeGLU.
template <class T>
void gated_unit(KernelCall& call) {
  const Tensor& gate = call.input(0);
  require_dims(call.input(1), gate.dims(), "B");
  const Activation swish{Swish, call.node().float_attr("alpha", 1)};
  T* const y = make_output<T>(call, 0, gate.dims());
  activate(call, call.node().is("GeGLU") ? gelu_form(call) : swish, elements<T>(gate), y,
           gate.size());
  loops<T>().combine(Arithmetic::Mul, y, 1, elements<T>(call.input(1)), 1, y, gate.size());
}

void apply_with_bias(KernelCall& call, const Activation& activation) {
  const Tensor& input = call.input(0);
  require(input.rank() >= 1, "the input cannot be a scalar");
  const int64_t width = input.dim(-1);
  require_dims(call.input(1), {width}, "bias");
  const float* const x = elements<float>(input);
  const float* const bias = elements<float>(call.input(1));
  auto* const y = elements_in_place<float>(call);
  if (input.size() == 0) return;
  for_each_index(call, input.size() / width, 2 * width, [&](int64_t row) {
    float* const result = y + row * width;
    add_rows(x + row * width, bias, result, width);
    loops<float>().activate(activation, result, result, width);
  });
}

void fast_gelu(KernelCall& call) {
  require(call.input(0).rank() >= 1, "the input cannot be a scalar");
  if (call.has_input(1)) return apply_with_bias(call, {GeluTanh});
  apply<float>(call, {GeluTanh});
}

/// `defaults` holds the values that alpha and beta have when the node gives none.
FastPath activation_path(Activation defaults) {
  return [=](KernelCall& call) {
    apply<float>(call, {defaults.kind, call.node().float_attr("alpha", defaults.alpha),
                        call.node().float_attr("beta", defaults.beta)});
    return true;
  };
}

bool clip(KernelCall& call) {
  const auto is_bound = [&](size_t index) {
    return !call.has_input(index) ||
           (call.input(index).dtype() == DType::Float && call.input(index).size() == 1);
  };
  if (!is_bound(1) || !is_bound(2)) return false;
  const auto bound = [&](size_t index, float none) {
    return call.has_input(index) ? *elements<float>(call.input(index)) : none;
  };
  constexpr float kLargest = std::numeric_limits<float>::max();
  apply<float>(call, {Clip, bound(1, -kLargest), bound(2, kLargest)});
  return true;
}

/// Two broadcast operands as rows: the longest run of trailing axes along which each of them is
/// either dense or one repeated element.
struct BroadcastRows {
  Ints outer;
  Ints a_strides;
  Ints b_strides;
  int64_t length = 1;
  int64_t a_step = 1;
  int64_t b_step = 1;

  BroadcastRows(const Tensor& a, const Tensor& b, const Ints& dims)
      : outer(dims),
        a_strides(broadcast_strides(a.dims(), dims)),
        b_strides(broadcast_strides(b.dims(), dims)) {
    while (!outer.empty()) {
      if (outer.back() != 1) {
        if (length == 1) {
          a_step = a_strides.back();
          b_step = b_strides.back();
        }
        if (a_strides.back() != a_step * length || b_strides.back() != b_step * length) return;
        length *= outer.back();
      }
      for (Ints* axes : {&outer, &a_strides, &b_strides}) axes->pop_back();
    }
  }
};

bool combine(KernelCall& call, Arithmetic operation, const Tensor& a, const Tensor& b) {
  constexpr int64_t kShortestRow = 8;
  if (a.dtype() != DType::Float || b.dtype() != DType::Float) return false;
  const Ints dims = broadcast_dims(a.dims(), b.dims());
  const int64_t count = element_count(dims);
  if (count == 0) return false;
  const BroadcastRows rows(a, b, dims);
  if (rows.length < kShortestRow) return false;
  const float* const left = elements<float>(a);
  const float* const right = elements<float>(b);
  Tensor result = output_in_place(call, {0, 1}, DType::Float, dims);
  auto* const y = writable<float>(result);
  call.threads().parallel_for(count, 1, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin / rows.length; begin < end; ++row) {
      const int64_t column = begin - row * rows.length;
      const int64_t length = std::min(rows.length - column, end - begin);
      loops<float>().combine(
          operation, left + strided_offset(row, rows.outer, rows.a_strides) + column * rows.a_step,
          rows.a_step,
          right + strided_offset(row, rows.outer, rows.b_strides) + column * rows.b_step,
          rows.b_step, y + begin, length);
      begin += length;
    }
  });
  return true;
}

FastPath arithmetic_path(Arithmetic operation) {
  return [=](KernelCall& call) {
    return call.node().inputs().size() == 2 &&
           combine(call, operation, call.input(0), call.input(1));
  };
}

/// The squares of unfused norms.
bool square(KernelCall& call) {
  const Tensor& x = call.input(0);
  const Tensor& exponent = call.input(1);
  if (exponent.size() != 1 || exponent.rank() > x.rank() || exponent.double_at(0) != 2)
    return false;
  return combine(call, Arithmetic::Mul, x, x);
}

}  // namespace

void add_vectorized_kernels(KernelTable& table) {
  table.add({.op = "Gelu", .types = kFloats}, by_type(gelu<float>, gelu<double>));
  const Kernel gated = by_type(gated_unit<float>, gated_unit<double>);
  table.add({.op = "SwiGLU", .since = 28, .types = kFloats}, gated);
  table.add({.op = "GeGLU", .since = 29, .types = kFloats}, gated);
  table.add({.op = "com.microsoft.Gelu", .types = kFloat32}, gelu<float>);
  table.add({.op = "com.microsoft.BiasGelu", .types = kFloat32},
            [](KernelCall& call) { apply_with_bias(call, {Gelu}); });
  table.add({.op = "com.microsoft.FastGelu", .types = kFloat32}, fast_gelu);
  table.add({.op = "com.microsoft.QuickGelu", .types = kFloat32}, [](KernelCall& call) {
    apply<float>(call, {Swish, call.node().float_attr("alpha", 1.702F)});
  });

  const std::pair<const char*, Activation> activations[] = {
      {"Relu", {Relu}},
      {"LeakyRelu", {LeakyRelu, 0.01F}},
      {"Sigmoid", {Sigmoid}},
      {"HardSigmoid", {HardSigmoid, 0.2F, 0.5F}},
      {"HardSwish", {HardSwish}},
      {"Tanh", {Tanh}},
      {"Erf", {Erf}}};
  for (const auto& [op, defaults] : activations) {
    table.add_fast_path({.op = op, .types = kFloat32}, activation_path(defaults));
  }
  table.add_fast_path({.op = "Clip", .since = 11, .types = kFloat32}, clip);

  // Before opset 7, attributes say how these broadcast.
  const std::pair<const char*, Arithmetic> operations[] = {
      {"Add", Arithmetic::Add}, {"Sub", Arithmetic::Sub}, {"Mul", Arithmetic::Mul},
      {"Div", Arithmetic::Div}, {"Sum", Arithmetic::Add}, {"Max", Arithmetic::Max}};
  for (const auto& [op, operation] : operations) {
    table.add_fast_path({.op = op, .since = 7, .types = kFloat32}, arithmetic_path(operation));
  }
  table.add_fast_path({.op = "Pow", .since = 7, .types = kFloat32}, square);
}

}  // namespace onnx_opt::kernels
