// Operators that work element by element, and the arithmetic on sizes that they do.

#include <algorithm>

#include "shape/elements.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// One result element from one element of each input; absent if it cannot be expressed.
using Operation = std::optional<Dim> (*)(const Node&, const Dims&);

std::optional<Dim> is_at_most(const Dim& a, const Dim& b) {
  if (provably_le(a, b)) return 1;
  if (provably_le(b + 1, a)) return 0;
  return std::nullopt;
}

std::optional<Dim> is_equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (is_at_most(a, b) == 0 || is_at_most(b, a) == 0) return 0;
  return std::nullopt;
}

std::optional<Dim> negated(const std::optional<Dim>& truth) {
  return truth ? std::optional(1 - *truth) : std::nullopt;
}

/// Integer division rounds toward zero.
std::optional<Dim> quotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (auto exact = exact_div(a, b)) return exact;
  if (!provably_le(0, b)) return std::nullopt;
  if (provably_le(0, a)) return floor_div(a, b);
  if (provably_le(a, 0)) return 0 - floor_div(0 - a, b);
  return std::nullopt;
}

std::optional<Dim> modulo(const Node& node, const Dims& x) {
  if (x.at(1) == 0) return std::nullopt;
  const auto whole = node.int_attr("fmod", 0) ? quotient(x[0], x[1]) : floor_div(x[0], x[1]);
  return whole ? std::optional(x[0] - *whole * x[1]) : std::nullopt;
}

std::optional<Dim> power(const Node&, const Dims& x) {
  constexpr int64_t kMaxExponent = 4;
  const auto exponent = x.at(1).constant();
  // Runtimes take powers in floating point, so large numbers are left to the executor.
  if (x[0].is_constant() || !exponent || *exponent < 0 || *exponent > kMaxExponent) {
    return std::nullopt;
  }
  return product(Dims(*exponent, x[0]));
}

std::optional<Dim> choice(const Node&, const Dims& x) {
  if (x.at(0) == 1 || x.at(1) == x.at(2)) return x[1];
  return x[0] == 0 ? std::optional(x[2]) : std::nullopt;
}

template <Dim (*Combine)(const Dim&, const Dim&)>
std::optional<Dim> folded(const Node&, const Dims& x) {
  Dim result = x.at(0);
  for (const Dim& next : std::span(x).subspan(1)) result = Combine(result, next);
  return result;
}

Operation operation_of(std::string_view op) {
  using Result = std::optional<Dim>;
  using X = const Dims&;
  using N = const Node&;
  static const std::pair<std::string_view, Operation> kOperations[] = {
      {"Add", folded<operator+ >},
      {"Sum", folded<operator+ >},
      {"Sub", folded<operator- >},
      {"Mul", folded<operator*>},
      {"Min", folded<min_of>},
      {"Max", folded<max_of>},
      {"And", folded<min_of>},
      {"Or", folded<max_of>},
      {"Mod", modulo},
      {"Pow", power},
      {"Where", choice},
      {"Div", [](N, X x) { return quotient(x.at(0), x.at(1)); }},
      {"Neg", [](N, X x) { return Result(0 - x.at(0)); }},
      {"Abs", [](N, X x) { return Result(max_of(x.at(0), 0 - x.at(0))); }},
      {"Relu", [](N, X x) { return Result(max_of(x.at(0), 0)); }},
      {"Not", [](N, X x) { return negated(x.at(0)); }},
      {"Xor", [](N, X x) { return negated(is_equal(x.at(0), x.at(1))); }},
      {"Equal", [](N, X x) { return is_equal(x.at(0), x.at(1)); }},
      {"LessOrEqual", [](N, X x) { return is_at_most(x.at(0), x.at(1)); }},
      {"GreaterOrEqual", [](N, X x) { return is_at_most(x.at(1), x.at(0)); }},
      {"Less", [](N, X x) { return negated(is_at_most(x.at(1), x.at(0))); }},
      {"Greater", [](N, X x) { return negated(is_at_most(x.at(0), x.at(1))); }},
  };
  const auto* found =
      std::ranges::find(kOperations, op, [](const auto& pair) { return pair.first; });
  return found == std::end(kOperations) ? nullptr : found->second;
}

std::optional<Dims> compute_elements(const Node& node, const Dims& shape) {
  const Operation operation = operation_of(node.op);
  if (!operation) return std::nullopt;
  std::vector<Dims> operands;
  for (const Value* input : node.inputs()) {
    auto elements = broadcast_elements(*input, shape);
    if (!elements) return std::nullopt;
    operands.push_back(std::move(*elements));
  }
  Dims results;
  for (size_t index = 0; index < operands.at(0).size(); ++index) {
    Dims arguments;
    for (const Dims& operand : operands) arguments.push_back(operand[index]);
    const auto result = operation(node, arguments);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

void broadcasting(Inference& in) {
  Dims shape = in.shape(0);
  for (size_t index = 1; index < in.node().inputs().size(); ++index) {
    shape = in.broadcast(shape, in.shape(index));
  }
  in.out().elements = compute_elements(in.node(), shape);
  in.out().shape = std::move(shape);
}

void unary(Inference& in) {
  same_shape(in);
  if (in.elements(0)) in.out().elements = compute_elements(in.node(), in.shape(0));
}

void parametric_relu(Inference& in) {
  same_shape(in);
  // Before opset 7, the slope has one number for each channel.
  if (in.node().opset() >= 7) in.check_parameter(1, in.shape(0));
}

void identity(Inference& in) {
  same_shape(in);
  if (const Dims* elements = in.elements(0)) in.out().elements = *elements;
}

void cast(Inference& in) {
  identity(in);
  std::optional<Dims>& elements = in.out().elements;
  if (is_float(in.dtype(0)) && is_integer(in.out().dtype)) {
    elements = truncated_elements(*in.node().input(0));
  }
  if (!elements || in.out().dtype != DType::Bool) return;
  for (Dim& element : *elements) {
    const auto truth = negated(is_equal(element, 0));
    if (!truth) return elements.reset();
    element = *truth;
  }
}

void clip(Inference& in) {
  identity(in);
  std::optional<Dims>& elements = in.out().elements;
  for (const size_t index : {1, 2}) {
    if (!elements || !in.has_input(index)) continue;
    const auto limit = in.scalar(index);
    if (!limit) return elements.reset();
    for (Dim& element : *elements) element = (index == 1 ? max_of : min_of)(element, *limit);
  }
}

void dropout(Inference& in) { in.out(0).shape = in.out(1).shape = in.shape(0); }

void dropout_types(Inference& in) {
  if (in.node().opset() >= 10) in.out(1).dtype = DType::Bool;
}

void cast_type(Inference& in) {
  in.out().dtype = type_attribute(in.node(), "to", DType::Undefined);
}

void optional_type(Inference& in) {
  in.out().dtype = type_attribute(in.node(), "dtype", in.dtype(0));
}

void quantize_type(Inference& in) {
  const DType declared = type_attribute(in.node(), "output_dtype", DType::UInt8);
  in.out().dtype = in.has_input(2) ? in.dtype(2) : declared;
}

void dequantize_type(Inference& in) {
  in.out().dtype = type_attribute(in.node(), "output_dtype", in.dtype(1));
}

void dynamic_quantize(Inference& in) {
  in.out(0) = {DType::UInt8, in.node().input(0) ? in.node().input(0)->shape : std::nullopt};
  in.out(1) = {DType::Float, Dims()};
  in.out(2) = {DType::UInt8, Dims()};
}

constexpr int kAll = ShapeRule::kEveryInput;

constexpr ShapeRule kRules[] = {
    {"StringConcat", broadcasting, kAll},
    {"Where", broadcasting, kAll, has_type_of<1>},
    {"Identity", identity},
    {"Cast", cast, 1, cast_type},
    {"CastLike", cast, 1, has_type_of<1>},
    {"BitCast", same_shape, 1, cast_type},
    {"Clip", clip},
    {"PRelu", parametric_relu},
    {"Dropout", dropout, 1, dropout_types},
    {"EyeLike", same_shape, 1, optional_type},
    {"DynamicQuantizeLinear", dynamic_quantize, 0},
    {Trait::Random, same_shape, 1, optional_type},
    {Trait::Quantizes, same_shape, 1, quantize_type},
    {Trait::Dequantizes, same_shape, 1, dequantize_type},
    {Trait::Broadcasts, broadcasting, kAll},
    {Trait::Elementwise, unary},
    {Trait::KeepsShape, same_shape},
};

}  // namespace

std::span<const ShapeRule> elementwise_shape_rules() { return kRules; }

}  // namespace onnx_opt
