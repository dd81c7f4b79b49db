#include "ir/operands.hpp"

#include <algorithm>
#include <numeric>

namespace onnx_opt {

std::optional<Ints> known_ints(const Value* value) {
  if (!value) return std::nullopt;
  if (value->constant) {
    const DType type = value->constant.dtype();
    if (!is_plain_number(type) || is_float(type)) return std::nullopt;
    return value->constant.to_ints();
  }
  return value->elements ? constants_of(*value->elements) : std::nullopt;
}

std::optional<double> uniform_number(const Value* value) {
  if (!value || !is_plain_number(value->constant.dtype()) || !value->constant.is_uniform())
    return std::nullopt;
  return value->constant.double_at(0);
}

std::optional<double> single_number(const Value* value) {
  return value && value->constant.size() == 1 ? uniform_number(value) : std::nullopt;
}

std::optional<Ints> ints_operand(const Node& node, std::string_view attribute, size_t index) {
  if (const Ints* list = node.attribute<Ints>(attribute)) return *list;
  return node.input(index) ? known_ints(node.input(index)) : Ints{};
}

std::optional<int64_t> normalized_axis(int64_t axis, int64_t rank) {
  if (rank < 0 || axis < -rank || axis >= rank) return std::nullopt;
  return axis < 0 ? axis + rank : axis;
}

std::optional<Ints> permutation_of(const Node& transpose) {
  const Ints* given = transpose.attribute<Ints>("perm");
  const int64_t input_rank = transpose.input(0) ? transpose.input(0)->rank() : -1;
  const int64_t rank = given ? std::ssize(*given) : input_rank;
  if (rank < 0 || (input_rank >= 0 && rank != input_rank)) return std::nullopt;

  Ints reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (!given) return reversed;
  return std::ranges::is_permutation(*given, reversed) ? std::optional(*given) : std::nullopt;
}

}  // namespace onnx_opt
