#include <numbers>
#include <numeric>

#include "ir/operands.hpp"
#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

/// Real and imaginary parts, without the axis that holds them. A real signal has no second.
struct Complex {
  Value* real;
  Value* imaginary;
};

Complex parts_of(Spelling& s, Value* x, int64_t rank) {
  const auto count = s.input(0)->dim(-1).constant();
  if (!count) s.refuse("it is unknown whether its input is real or complex");
  const auto part = [&](int64_t index) {
    return s.add("Gather", {x, s.integer(index)}, {{"axis", rank - 1}});
  };
  return {part(0), *count == 2 ? part(1) : nullptr};
}

struct Transform {
  /// How many elements go in and how many come out, and the period of the waves.
  Value* inputs;
  Value* outputs;
  Value* length;
  bool is_inverse = false;
  /// A factor for each input; may be null.
  Value* window = nullptr;
};

/// The transform along the last axis, as products with matrices of cosines and sines.
Complex transformed(Spelling& s, const Complex& x, const Transform& t) {
  Value* rows = s.unsqueeze(s.positions(t.inputs), {1});
  // Whole turns go while the numbers are integers, so that long transforms keep their digits.
  Value* phase = s.add("Mod", {s.add("Mul", {rows, s.positions(t.outputs)}), t.length});
  const DType type = s.input(0)->dtype;
  const DType exact = type == DType::Double ? type : DType::Float;
  Value* turn = s.number(exact, (t.is_inverse ? 2 : -2) * std::numbers::pi);
  Value* angle =
      s.add("Mul", {s.cast(phase, exact), s.add("Div", {turn, s.cast(t.length, exact)})});
  // A signal that is longer than the transform is cut off.
  Value* factor = s.cast(s.add("Less", {rows, t.length}), exact);
  if (t.window) factor = s.add("Mul", {factor, s.unsqueeze(s.cast(t.window, exact), {1})});
  if (t.is_inverse) factor = s.add("Div", {factor, s.cast(t.length, exact)});
  Value* cosines = s.cast(s.add("Mul", {s.add("Cos", {angle}), factor}), type);
  Value* sines = s.cast(s.add("Mul", {s.add("Sin", {angle}), factor}), type);

  const Complex of_real{s.add("MatMul", {x.real, cosines}), s.add("MatMul", {x.real, sines})};
  if (!x.imaginary) return of_real;
  return {s.add("Sub", {of_real.real, s.add("MatMul", {x.imaginary, sines})}),
          s.add("Add", {of_real.imaginary, s.add("MatMul", {x.imaginary, cosines})})};
}

Value* joined(Spelling& s, const Complex& x, int64_t axis) {
  Value* real = s.unsqueeze(x.real, {axis});
  return x.imaginary ? s.concat({real, s.unsqueeze(x.imaginary, {axis})}, axis) : real;
}

Value* unique_bins(Spelling& s, Value* length) {
  return s.add("Add", {s.add("Div", {length, s.integer(2)}), s.integer(1)});
}

/// How often each of the `given` bins occurs in the whole spectrum of a real signal.
Value* multiplicities(Spelling& s, Value* given, Value* length) {
  Value* twice = s.add("Mul", {s.positions(given), s.integer(2)});
  Value* mirrored =
      s.add("And", {s.add("Greater", {twice, s.integer(0)}), s.add("Less", {twice, length})});
  return s.add("Add", {s.cast(mirrored, DType::Int64),
                       s.cast(s.add("LessOrEqual", {twice, length}), DType::Int64)});
}

Value* length_operand(Spelling& s, size_t index) {
  return s.cast(s.add("Reshape", {s.input(index), s.ints({})}), DType::Int64);
}

}  // namespace

Spelling::Values spell_dft(Spelling& s) {
  if (s.target() >= 17) return {};
  const Node& node = s.node();
  const int64_t rank = s.rank();
  const auto given =
      s.input(2) ? known_ints(s.input(2)) : Ints{node.int_attr("axis", node.opset() < 20 ? 1 : -2)};
  const auto axis =
      given && given->size() == 1 ? normalized_axis(given->front(), rank) : std::nullopt;
  if (!axis) s.refuse("its axis would have to be a constant");
  Ints swap(rank);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[*axis], swap.at(rank - 2));

  Transform t{.inputs = s.size(s.input(0), *axis), .is_inverse = node.int_attr("inverse", 0) != 0};
  const bool is_one_sided = node.int_attr("onesided", 0) != 0;
  const bool gives_real = is_one_sided && t.is_inverse;
  t.length = t.inputs;
  if (gives_real) t.length = s.add("Mul", {s.add("Sub", {t.inputs, s.integer(1)}), s.integer(2)});
  if (s.input(1)) t.length = length_operand(s, 1);
  t.outputs = is_one_sided && !gives_real ? unique_bins(s, t.length) : t.length;
  if (gives_real) t.window = multiplicities(s, t.inputs, t.length);

  Complex result = transformed(s, parts_of(s, s.transpose(s.input(0), swap), rank), t);
  if (gives_real) result.imaginary = nullptr;
  return {s.transpose(joined(s, result, rank - 1), swap)};
}

Spelling::Values spell_stft(Spelling& s) {
  Value* signal = s.input(0);
  Value* window = s.input(2);
  if (!window && !s.input(3)) s.refuse("it has neither a window nor a frame length");
  Value* length = s.input(3) ? length_operand(s, 3) : s.size(window, 0);
  Value* end = s.add("Add", {s.add("Sub", {s.size(signal, 1), length}), s.integer(1)});
  Value* starts = s.add("Range", {s.integer(0), end, length_operand(s, 1)});
  Value* places = s.add("Add", {s.unsqueeze(starts, {1}), s.positions(length)});
  Value* cut = s.add("Gather", {signal, places}, {{"axis", int64_t{1}}});
  // PyTorch leaves out the last axis of a real signal.
  const Complex frames = s.rank() == 2 ? Complex{cut} : parts_of(s, cut, 4);
  Value* bins = s.node().int_attr("onesided", 1) != 0 ? unique_bins(s, length) : length;
  const Transform t{.inputs = length, .outputs = bins, .length = length, .window = window};
  return {joined(s, transformed(s, frames, t), 3)};
}

}  // namespace onnx_opt
