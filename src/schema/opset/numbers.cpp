#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/operands.hpp"
#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

/// An integer taken apart: whether it is negative as an int64, and its other bits on a new axis.
struct Bits {
  Value* sign;
  Value* rest;
};

Value* sign_bit_if(Spelling& s, Value* condition) {
  return s.add("Where", {condition, s.integer(std::numeric_limits<int64_t>::min()), s.integer(0)});
}

Bits bits_of(Spelling& s, Value* x, Value* powers) {
  Value* sign = s.add("Less", {x, s.integer(0)});
  Value* rest = s.unsqueeze(s.add("Sub", {x, sign_bit_if(s, sign)}), {-1});
  return {sign, s.add("Mod", {s.add("Div", {rest, powers}), s.integer(2)})};
}

Value* bitwise_and(Spelling& s, Value* a, Value* b, int width) {
  Ints powers(std::min(width, 63));
  for (size_t bit = 0; bit < powers.size(); ++bit) powers[bit] = int64_t{1} << bit;
  const Bits left = bits_of(s, a, s.ints(powers));
  const Bits right = bits_of(s, b, s.ints(powers));
  // Runtimes may take an integer ReduceSum through doubles, but not a product.
  Value* rest = s.add("MatMul", {s.add("Mul", {left.rest, right.rest}), s.ints(powers)});
  return s.add("Add", {rest, sign_bit_if(s, s.add("And", {left.sign, right.sign}))});
}

/// A scale or zero point as float32, in a shape that broadcasts to the quantized tensor's.
Value* spread(Spelling& s, size_t index) {
  Value* parameter = s.cast(s.input(index), DType::Float);
  const int64_t block = s.node().int_attr("block_size", 0);
  if (block == 0 && (s.rank(index) == 0 || s.input(index)->dim(0) == 1)) return parameter;
  const auto axis = normalized_axis(s.node().int_attr("axis", 1), s.rank());
  if (!axis) s.refuse("its axis is out of range");
  if (block > 0) {
    Value* blocks = s.add("Div", {s.positions(s.size(s.input(0), *axis)), s.integer(block)});
    return s.add("Gather", {parameter, blocks}, {{"axis", *axis}});
  }
  Ints trailing(s.rank() - *axis - 1);
  std::iota(trailing.begin(), trailing.end(), 1);
  return s.unsqueeze(parameter, trailing);
}

Value* quantize_by_arithmetic(Spelling& s, DType type) {
  Value* steps = s.add("Round", {s.add("Div", {s.cast(s.input(0), DType::Float), spread(s, 1)})});
  if (s.input(2)) steps = s.add("Add", {steps, spread(s, 2)});
  const double count = std::ldexp(1.0, bit_width(type));
  const double lowest = is_signed(type) ? -count / 2 : 0;
  return s.add("Clip",
               {steps, s.number(DType::Float, lowest), s.number(DType::Float, lowest + count - 1)});
}

Value* dequantize_by_arithmetic(Spelling& s) {
  Value* steps = s.cast(s.input(0), DType::Float);
  if (s.input(2)) steps = s.add("Sub", {steps, spread(s, 2)});
  return s.add("Mul", {steps, spread(s, 1)});
}

}  // namespace

Spelling::Values spell_bitwise(Spelling& s) {
  const DType type = s.input(0)->dtype;
  Value* a = s.cast(s.input(0), DType::Int64);
  if (s.node().is("BitwiseNot")) return {s.cast(s.add("Sub", {s.integer(-1), a}), type)};
  Value* b = s.cast(s.input(1), DType::Int64);
  Value* both = bitwise_and(s, a, b, bit_width(type));
  if (s.node().is("BitwiseAnd")) return {s.cast(both, type)};
  Value* added = s.node().is("BitwiseOr") ? b : s.add("Sub", {b, both});
  return {s.cast(s.add("Add", {s.add("Sub", {a, both}), added}), type)};
}

/// A reduction over no axes still does what comes before and after its sum.
Spelling::Values spell_empty_reduction(Spelling& s) {
  const Node& node = s.node();
  if (node.int_attr("noop_with_empty_axes", 0) == 0 || ints_operand(node, "axes", 1) != Ints{})
    return {};
  Value* x = s.input(0);
  if (node.is("ReduceL1|ReduceL2")) return {s.add("Abs", {x})};
  if (node.is("ReduceSumSquare")) return {s.add("Mul", {x, x})};
  return {node.is("ReduceLogSum") ? s.add("Log", {x}) : x};
}

Spelling::Values spell_integer_relu(Spelling& s) {
  Value* x = s.input(0);
  if (!is_integer(x->dtype)) return {};
  Value* wide = bit_width(x->dtype) < 32 ? s.cast(x, DType::Int32) : x;
  return {s.cast(s.add("Max", {wide, s.number(wide->dtype, 0)}), x->dtype)};
}

/// Keeps the operator wherever it can, because runtimes look for it.
Spelling::Values spell_quantization(Spelling& s) {
  const Node& node = s.node();
  const bool quantizes = node.is("QuantizeLinear");
  const DType result = node.output()->dtype;
  const DType stored = quantizes ? result : s.input(0)->dtype;
  if (!is_integer(stored) || !is_plain_number(stored)) return {};
  if (s.target() < 21 && (node.int_attr("block_size", 0) > 0 || bit_width(stored) == 16))
    return {s.cast(quantizes ? quantize_by_arithmetic(s, stored) : dequantize_by_arithmetic(s),
                   result)};
  const bool mixes_types = quantizes && s.input(0)->dtype != s.input(1)->dtype;
  if (!node.find_attribute("output_dtype") && !node.find_attribute("precision") && !mixes_types)
    return {};

  Value* zero = s.input(2);
  if (quantizes && !zero)
    zero = s.add("Expand", {s.number(stored, 0), s.add("Shape", {s.input(1)})});
  Value* data = quantizes ? s.cast(s.input(0), DType::Float) : s.input(0);
  const Spelling::Values same = s.add_same({data, s.cast(s.input(1), DType::Float), zero},
                                           s.attributes_without({"output_dtype", "precision"}));
  return {s.cast(same[0], result)};
}

}  // namespace onnx_opt
