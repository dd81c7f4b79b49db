#include "ops/operands.hpp"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/invalid_operand.hpp"

namespace onnx_opt::ops {

Tensor Operands::tensor(size_t index) const {
  if (tensors_) return tensors_(index);
  return node_.input(index) ? node_.input(index)->constant : Tensor();
}

bool Operands::has(size_t index) const {
  return tensors_ ? static_cast<bool>(tensors_(index)) : node_.input(index) != nullptr;
}

std::optional<Dims> Operands::shape(size_t index) const {
  if (const Tensor known = tensor(index)) return Dims(known.dims().begin(), known.dims().end());
  return has(index) ? node_.input(index)->shape : std::nullopt;
}

int64_t Operands::rank(size_t index) const {
  if (!has(index)) fail<InvalidOperand>("input {} is missing", index);
  const int64_t rank = tensors_ ? tensors_(index).rank() : node_.input(index)->rank();
  if (rank < 0) fail<InvalidOperand>("input {} has no known rank", index);
  return rank;
}

std::optional<Dims> Operands::sizes(std::string_view attribute, size_t index) const {
  if (const Ints* listed = node_.attribute<Ints>(attribute))
    return Dims(listed->begin(), listed->end());
  if (!has(index)) return Dims();
  const Tensor known = tensor(index);
  if (!known) return node_.input(index)->elements;
  if (!is_integer(known.dtype())) fail<InvalidOperand>("input {} must hold integers", index);
  const Ints numbers = known.to_ints();
  return Dims(numbers.begin(), numbers.end());
}

std::optional<Ints> Operands::ints(std::string_view attribute, size_t index) const {
  const std::optional<Dims> listed = sizes(attribute, index);
  return listed ? constants_of(*listed) : std::nullopt;
}

std::optional<std::vector<double>> Operands::numbers(std::string_view attribute,
                                                     size_t index) const {
  if (const auto* listed = node_.attribute<std::vector<float>>(attribute))
    return std::vector<double>(listed->begin(), listed->end());
  if (const auto* number = node_.attribute<float>(attribute)) return std::vector<double>{*number};
  if (!has(index)) return std::vector<double>();
  const Tensor known = tensor(index);
  return is_plain_number(known.dtype()) ? std::optional(known.to_doubles()) : std::nullopt;
}

size_t Operands::choice_index(std::string_view attribute,
                              std::initializer_list<std::string_view> names) const {
  const std::string given = node_.string_attr(attribute, "");
  if (given.empty()) return 0;
  const auto* found = std::ranges::find(names, given);
  if (found == names.end()) fail<InvalidOperand>("{} cannot be {}", attribute, given);
  return found - names.begin();
}

int64_t axis_in(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail<InvalidOperand>("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axes_in(Ints axes, int64_t rank) {
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    axis = axis_in(axis, rank);
    if (seen[axis]) fail<InvalidOperand>("axis {} is named twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Ints first_axes(int64_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a - 1, b) + 1; }

}  // namespace onnx_opt::ops
