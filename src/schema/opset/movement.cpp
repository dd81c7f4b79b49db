#include <algorithm>
#include <utility>

#include "ir/operands.hpp"
#include "schema/opset/spelling.hpp"

namespace onnx_opt {
namespace {

/// Whether a 0 at `position` of a Reshape's target can only copy a size that is 0 as well.
bool copies_only_zero(const Value& data, size_t position, const Dim& size) {
  if (provably_le(1, size)) return true;
  if (std::cmp_greater_equal(position, data.rank())) return false;
  const Dim& copied = data.dim(static_cast<int64_t>(position));
  const std::optional<Dim> factor = exact_div(size, copied);
  return copied == 0 || exact_div(copied, size) || (factor && provably_le(1, *factor));
}

/// The positions of the target at which a 0 would be misread, if its elements are known.
std::optional<Ints> doubtful_positions(const Value& data, const Value& target) {
  const std::optional<Ints> known = known_ints(&target);
  if (!known && !target.elements) return std::nullopt;
  const Dims sizes = known ? Dims(known->begin(), known->end()) : *target.elements;
  Ints positions;
  // With allowzero, a target that has a -1 may not have a 0.
  if (std::ranges::count(sizes, -1) > 0) return positions;
  for (size_t position = 0; position < sizes.size(); ++position) {
    if (!copies_only_zero(data, position, sizes[position])) positions.push_back(position);
  }
  return positions;
}

/// Gives the data a size of 0 wherever the target has one, so that copying it is right.
Value* with_zeros_of(Spelling& s, Value* data, Value* target) {
  Value* zero_or_one = s.cast(s.cast(target, DType::Bool), DType::Int64);
  return s.add("Expand", {s.add("Reshape", {data, s.ints({-1})}), zero_or_one});
}

/// A Pad's amounts for every axis.
Value* all_pads(Spelling& s) {
  if (!s.input(3)) return s.input(1);
  Value* rank = s.integer(s.rank());
  Value* axes = s.add("Mod", {s.cast(s.input(3), DType::Int64), rank});
  Value* places = s.concat({axes, s.add("Add", {axes, rank})});
  return s.add("ScatterElements", {s.ints(Ints(2 * s.rank(), 0)), places, s.input(1)});
}

}  // namespace

Spelling::Values spell_trilu(Spelling& s) {
  Value* x = s.input(0);
  Value* rows = s.unsqueeze(s.positions(s.size(x, -2)), {1});
  if (s.input(1)) rows = s.add("Add", {rows, s.input(1)});
  Value* columns = s.positions(s.size(x, -1));
  Value* kept =
      s.add(s.node().int_attr("upper", 1) != 0 ? "GreaterOrEqual" : "LessOrEqual", {columns, rows});
  if (x->dtype == DType::Bool) return {s.add("And", {kept, x})};
  return {s.add("Where", {kept, x, s.cast(s.integer(0), x->dtype)})};
}

Spelling::Values spell_reshape(Spelling& s) {
  if (s.node().int_attr("allowzero", 0) == 0) return {};
  Value* data = s.input(0);
  Value* target = s.input(1);
  const std::optional<Ints> doubtful = doubtful_positions(*data, *target);
  if (doubtful && doubtful->empty()) return {s.add("Reshape", {data, target})};
  if (!doubtful || doubtful->size() > 1 || known_ints(target))
    return {s.add("Reshape", {with_zeros_of(s, data, target), target})};
  // Inferring the one doubtful size costs no copy, and the rules can still see through it. Where
  // another size is 0, a runtime gives an error.
  Ints chosen(target->elements->size(), 0);
  chosen[doubtful->front()] = 1;
  Value* is_inferred = s.constant(Tensor::from_ints(DType::Bool, {std::ssize(chosen)}, chosen));
  return {s.add("Reshape", {data, s.add("Where", {is_inferred, s.integer(-1), target})})};
}

/// From opset 18 on, the last part may be smaller than the others.
Spelling::Values spell_split(Spelling& s) {
  if (s.input(1) || s.node().opset() < 18) return {};
  Value* data = s.input(0);
  const int64_t parts = std::ssize(s.node().outputs());
  const int64_t axis = s.node().int_attr("axis", 0);
  const auto known_axis = normalized_axis(axis, data->rank());
  if (known_axis && exact_div(data->dim(*known_axis), parts)) return {};

  Value* sizes = nullptr;
  if (const auto size = known_axis ? data->dim(*known_axis).constant() : std::nullopt) {
    Ints numbers(parts, (*size + parts - 1) / parts);
    numbers.back() = *size - numbers.front() * (parts - 1);
    sizes = s.ints(numbers);
  } else {
    Value* whole = s.unsqueeze(s.size(data, axis), {0});
    Value* each = s.add("Div", {s.add("Add", {whole, s.integer(parts - 1)}), s.integer(parts)});
    Spelling::Values list(parts, each);
    list.back() = s.add("Sub", {whole, s.add("Mul", {each, s.integer(parts - 1)})});
    sizes = s.concat(list);
  }
  return s.add_same({data, sizes}, {{"axis", axis}});
}

Spelling::Values spell_pad_axes(Spelling& s) {
  if (!s.input(3)) return {};
  return s.add_same({s.input(0), all_pads(s), s.input(2)}, s.node().attributes);
}

Spelling::Values spell_wrapping(Spelling& s) {
  if (s.node().string_attr("mode", "") != "wrap") return {};
  Value* pads = all_pads(s);
  const std::optional<Ints> known = known_ints(pads);
  Value* x = s.input(0);
  for (int64_t axis = 0, rank = s.rank(); axis < rank; ++axis) {
    if (known && known->at(axis) == 0 && known->at(rank + axis) == 0) continue;
    Value* size = s.size(s.input(0), axis);
    Value* first = s.add("Neg", {s.add("Gather", {pads, s.integer(axis)})});
    Value* end = s.add("Add", {size, s.add("Gather", {pads, s.integer(rank + axis)})});
    Value* places = s.add("Mod", {s.add("Range", {first, end, s.integer(1)}), size});
    x = s.add("Gather", {x, places}, {{"axis", axis}});
  }
  return {x};
}

/// From opset 18 on these take a plain tensor too, or nothing.
Spelling::Values spell_optional(Spelling& s) {
  Value* x = s.input(0);
  if (x && x->dtype == DType::Undefined) return {};
  return {s.node().is("OptionalGetElement") ? x : s.number(DType::Bool, x ? 1 : 0)};
}

Spelling::Values spell_batch_first(Spelling& s) {
  if (s.node().int_attr("layout", 0) == 0) return {};
  Spelling::Values operands = s.inputs();
  // The sequence, and the initial states.
  for (const size_t index : {0, 5, 6}) {
    if (s.input(index)) operands[index] = s.transpose(operands[index], {1, 0, 2});
  }
  Spelling::Values results = s.add_same(operands, s.attributes_without({"layout"}));
  for (size_t index = 0; index < results.size(); ++index) {
    if (!results[index]) continue;
    results[index] = s.transpose(results[index], index == 0 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2});
  }
  return results;
}

}  // namespace onnx_opt
