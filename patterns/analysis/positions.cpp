#include "patterns/analysis/positions.hpp"

#include <algorithm>

#include "ir/operands.hpp"
#include "ops/slice.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

constexpr int kMaxDepth = 12;
constexpr int64_t kMaxScannedElements = 1 << 18;
// Keeps the arithmetic on positions far from overflow.
constexpr int64_t kMaxPosition = int64_t{1} << 31;

using Result = std::optional<Positions>;

Result find_positions(const Value* value, int depth);

Result scanned(const Ints& elements, const Ints& dims) {
  const auto is_huge = [](int64_t e) { return e > kMaxPosition || e < -kMaxPosition; };
  if (elements.empty() || std::ranges::any_of(elements, is_huge)) return std::nullopt;
  Positions result{elements[0], Dims(dims.size()), Dims(dims.begin(), dims.end())};
  size_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0; stride *= dims[axis]) {
    if (dims[axis] == 1) continue;
    const int64_t step = elements[stride] - elements[0];
    for (size_t i = 0; i < elements.size(); ++i) {
      if (i / stride % dims[axis] > 0 && elements[i] - elements[i - stride] != step)
        return std::nullopt;
    }
    result.steps[axis] = step;
  }
  return result;
}

Result broadcast(const Result& from, const Dims& to) {
  if (!from || from->dims.size() > to.size()) return std::nullopt;
  Positions result{from->offset, Dims(to.size()), to};
  const size_t added = to.size() - from->dims.size();
  for (size_t axis = 0; axis < from->dims.size(); ++axis) {
    if (from->steps[axis] != 0 && from->dims[axis] != to[added + axis]) return std::nullopt;
    result.steps[added + axis] = from->steps[axis];
  }
  return result;
}

/// Only for Reshapes that add or remove axes of size 1.
Result reshaped(const Result& from, const Dims& to) {
  if (!from) return std::nullopt;
  Positions result{from->offset, Dims(to.size()), to};
  size_t source = 0;
  const auto skip_ones = [&] {
    while (source < from->dims.size() && from->dims[source] == 1) ++source;
  };
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis] == 1) continue;
    skip_ones();
    if (source == from->dims.size() || from->dims[source] != to[axis]) return std::nullopt;
    result.steps[axis] = from->steps[source++];
  }
  skip_ones();
  return source == from->dims.size() ? Result(result) : std::nullopt;
}

Result sliced(Result positions, const Node& slice) {
  const std::optional<Dims> origin = slice_origin(slice);
  if (!positions || !origin) return std::nullopt;
  positions->dims = *slice.output()->shape;
  for (size_t axis = 0; axis < origin->size(); ++axis) {
    positions->offset = positions->offset + positions->steps[axis] * (*origin)[axis];
    if (positions->dims[axis] == 1) positions->steps[axis] = 0;
  }
  return positions;
}

/// The first operand plus `sign` times the second.
Result combined(const Node& node, int64_t sign, int depth) {
  if (!node.output()->shape) return std::nullopt;
  Result a = broadcast(find_positions(node.input(0), depth), *node.output()->shape);
  const Result b = a ? broadcast(find_positions(node.input(1), depth), a->dims) : std::nullopt;
  if (!b) return std::nullopt;
  a->offset = a->offset + b->offset * sign;
  for (size_t axis = 0; axis < a->steps.size(); ++axis)
    a->steps[axis] = a->steps[axis] + b->steps[axis] * sign;
  return a;
}

Result multiplied(const Node& node, int depth) {
  for (const size_t index : {0, 1}) {
    const std::optional<Dims> factor = symbolic_ints(node.input(index));
    if (!factor || factor->size() != 1) continue;
    Result result = broadcast(find_positions(node.input(1 - index), depth), *node.output()->shape);
    if (!result) continue;
    result->offset = result->offset * factor->front();
    for (Dim& step : result->steps) step = step * factor->front();
    return result;
  }
  return std::nullopt;
}

Result of_result(const Node& node, int depth) {
  const Dims& dims = *node.output()->shape;
  if (node.is("Range")) {
    const auto start = symbolic_ints(node.input(0)), step = symbolic_ints(node.input(2));
    if (!start || !step || start->size() != 1 || step->size() != 1 || dims.size() != 1) return {};
    return Positions{start->front(), {dims[0] == 1 ? 0 : step->front()}, dims};
  }
  if (has_trait(node, Trait::Reshapes)) return reshaped(find_positions(node.input(0), depth), dims);
  if (node.is("Expand|Cast")) return broadcast(find_positions(node.input(0), depth), dims);
  if (node.is("Slice")) return sliced(find_positions(node.input(0), depth), node);
  if (has_trait(node, Trait::Adds)) return combined(node, node.is("Add") ? 1 : -1, depth);
  if (node.is("Mul")) return multiplied(node, depth);
  return std::nullopt;
}

Result find_positions(const Value* value, int depth) {
  if (!value || !value->shape || (value->dtype != DType::Int64 && value->dtype != DType::Int32))
    return std::nullopt;
  if (value->constant) {
    if (value->constant.size() > kMaxScannedElements) return std::nullopt;
    return scanned(value->constant.to_ints(), value->constant.dims());
  }
  if (value->elements && value->elements->size() == 1)
    return Positions{value->elements->front(), Dims(value->rank()), *value->shape};
  if (!value->producer() || depth == 0) return std::nullopt;
  return of_result(*value->producer(), depth - 1);
}

}  // namespace

Result positions_of(const Value& value) { return find_positions(&value, kMaxDepth); }

Result coordinate_of(const Value& tuples, int64_t index) {
  const auto width = tuples.rank() >= 1 ? tuples.dim(-1).constant() : std::nullopt;
  if (!width) return std::nullopt;
  const Dims dims(tuples.shape->begin(), tuples.shape->end() - 1);
  if (*width == 1) return reshaped(positions_of(tuples), dims);
  if (tuples.constant && tuples.constant.size() <= kMaxScannedElements) {
    Ints column;
    for (int64_t i = index; i < tuples.constant.size(); i += *width)
      column.push_back(tuples.constant.int_at(i));
    return scanned(column, *constants_of(dims));
  }
  const Node* concat = produced_by(&tuples, "Concat");
  if (!concat || std::ssize(concat->inputs()) != *width ||
      normalized_axis(concat->int_attr("axis", 0), tuples.rank()) != tuples.rank() - 1)
    return std::nullopt;
  return reshaped(positions_of(*concat->input(index)), dims);
}

Result operand_difference(const Node& node) { return combined(node, -1, kMaxDepth); }

std::optional<Dims> symbolic_ints(const Value* value) {
  constexpr int64_t kMaxElements = 64;
  if (!value || value->constant.size() > kMaxElements) return std::nullopt;
  if (value->elements) return value->elements;
  const std::optional<Ints> numbers = known_ints(value);
  return numbers ? std::optional(Dims(numbers->begin(), numbers->end())) : std::nullopt;
}

std::optional<Dims> slice_origin(const Node& slice) {
  const Value& data = *slice.input(0);
  const std::optional<ops::Slice> axes = ops::slice_of(slice);
  if (!axes || slice.output()->rank() != data.rank()) return std::nullopt;
  Dims origin(data.rank());
  for (const auto& [axis, start, end, step] : *axes) {
    if (!start || step != 1) return std::nullopt;
    origin[axis] = provably_le(*start, -1) ? data.dim(axis) + *start : *start;
    if (!provably_le(0, origin[axis])) return std::nullopt;
  }
  return origin;
}

}  // namespace onnx_opt
