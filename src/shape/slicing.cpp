#include "shape/slicing.hpp"

#include <algorithm>
#include <limits>

#include "ir/operands.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// Exporters write the largest 32-bit or 64-bit number, or one near it, for "to the end".
constexpr int64_t kFar = std::numeric_limits<int32_t>::max();

std::optional<Dims> bounds_operand(const Node& slice, std::string_view attribute, size_t index) {
  if (const auto numbers = ints_operand(slice, attribute, index)) {
    return Dims(numbers->begin(), numbers->end());
  }
  return slice.input(index)->elements;
}

/// `bound` counted from the front and clamped to [low, size + slack].
std::optional<Dim> position(const Dim& bound, const Dim& size, int64_t low, int64_t slack) {
  Dim high = size + slack;
  if (bound.is_constant() && !size.is_constant()) {
    if (bound.offset() >= kFar) return high;
    if (bound.offset() <= -kFar) return low == 0 && slack == 0 ? 0 : min_of(low, high);
  }
  if (bound == 0 && slack == 0) return 0;
  if (provably_le(0, bound)) return min_of(bound, high);
  Dim from_end = slack == 0 ? max_of(bound + size, low) : min_of(max_of(bound + size, low), high);
  if (provably_le(bound, -1)) return from_end;
  // x[-n:] is all of x when n is 0.
  if (provably_le(bound, 0) && slack == 0) return from_end * min_of(0 - bound, 1);
  return std::nullopt;
}

}  // namespace

std::optional<std::vector<SlicedAxis>> sliced_axes(const Node& slice) {
  const auto starts = bounds_operand(slice, "starts", 1);
  const auto ends = bounds_operand(slice, "ends", 2);
  const auto steps = ints_operand(slice, "steps", 4);
  auto axes = ints_operand(slice, "axes", 3);
  if (!axes || !slice.input(0)) return std::nullopt;
  if (axes->empty()) {
    const Value* given = slice.input(1);
    const Dim count = starts ? std::ssize(*starts) : given->shape ? product(*given->shape) : -1;
    if (!count.is_constant() || count.offset() < 0 || count.offset() > slice.input(0)->rank()) {
      return std::nullopt;
    }
    while (std::ssize(*axes) < count.offset()) axes->push_back(std::ssize(*axes));
  }
  const size_t count = axes->size();
  if ((starts && starts->size() != count) || (ends && ends->size() != count)) return std::nullopt;
  if (steps && !steps->empty() && steps->size() != count) return std::nullopt;

  std::vector<SlicedAxis> result;
  for (size_t index = 0; index < count; ++index) {
    const auto axis = normalized_axis((*axes)[index], slice.input(0)->rank());
    if (!axis || std::ranges::count(result, *axis, &SlicedAxis::axis) > 0) return std::nullopt;
    SlicedAxis& sliced = result.emplace_back(SlicedAxis{.axis = *axis});
    if (starts) sliced.start = (*starts)[index];
    if (ends) sliced.end = (*ends)[index];
    if (steps) sliced.step = steps->empty() ? 1 : (*steps)[index];
  }
  return result;
}

std::optional<SliceRange> range_of(const SlicedAxis& sliced, const Dim& size) {
  if (!sliced.start || !sliced.end || sliced.step.value_or(0) == 0) return std::nullopt;
  const bool forward = *sliced.step > 0;
  // Going backward, ONNX Runtime reads a far end as "to the front", and the standard as "nothing".
  if (!forward && sliced.end->is_constant() && sliced.end->offset() >= kFar) return std::nullopt;
  const auto first = position(*sliced.start, size, 0, forward ? 0 : -1);
  const auto end = position(*sliced.end, size, forward ? 0 : -1, forward ? 0 : -1);
  if (!first || !end) return std::nullopt;
  const Dim distance = forward ? *end - *first : *first - *end;
  const Dim stride = forward ? Dim(*sliced.step) : 0 - Dim(*sliced.step);
  // A size is not negative even where that cannot be proved from its expression.
  const Dim length = distance == size ? size : max_of(distance, 0);
  return SliceRange{.first = *first, .count = ceil_div(length, stride), .end = *end};
}

}  // namespace onnx_opt
