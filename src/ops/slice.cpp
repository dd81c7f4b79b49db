#include "ops/slice.hpp"

#include <limits>

#include "base/invalid_operand.hpp"

namespace onnx_opt::ops {
namespace {

/// Exporters write the largest 32-bit or 64-bit number, or one near it, for "to the end".
constexpr int64_t kFar = std::numeric_limits<int32_t>::max();

std::optional<AxisRanges> as_numbers(const Slice& slice) {
  AxisRanges ranges;
  for (const auto& [axis, start, end, step] : slice) {
    if (!start || !start->is_constant() || !end || !end->is_constant() || !step) return {};
    ranges.push_back({axis, start->offset(), end->offset(), *step});
  }
  return ranges;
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

Slice read_slice(const Operands& in) {
  const int64_t rank = in.rank(0);
  const auto starts = in.sizes("starts", 1);
  const auto ends = in.sizes("ends", 2);
  const auto steps = in.ints("steps", 4);
  auto axes = in.ints("axes", 3);
  if (!axes) fail<InvalidOperand>("the axes are computed at run time");
  if (axes->empty()) {
    const Dim count = starts ? std::ssize(*starts) : product(in.shape(1).value_or(Dims{-1}));
    if (!count.is_constant() || count.offset() < 0 || count.offset() > rank)
      fail<InvalidOperand>("starts must have at most {} entries", rank);
    axes = first_axes(count.offset());
  }
  const size_t count = axes->size();
  if ((starts && starts->size() != count) || (ends && ends->size() != count) ||
      (steps && !steps->empty() && steps->size() != count))
    fail<InvalidOperand>("starts, ends, axes and steps differ in length");

  Slice slice;
  for (const int64_t axis : axes_in(*axes, rank)) {
    const size_t index = slice.size();
    SlicedAxis& sliced = slice.emplace_back(SlicedAxis{.axis = axis});
    if (starts) sliced.start = (*starts)[index];
    if (ends) sliced.end = (*ends)[index];
    if (steps) sliced.step = steps->empty() ? 1 : (*steps)[index];
  }
  return slice;
}

AxisRanges read_ranges(const Operands& in) {
  std::optional<AxisRanges> ranges = as_numbers(read_slice(in));
  if (!ranges) fail<InvalidOperand>("the bounds are computed at run time");
  return std::move(*ranges);
}

std::optional<AxisRanges> ranges_of(const Node& slice) {
  const std::optional<Slice> axes = slice_of(slice);
  return axes ? as_numbers(*axes) : std::nullopt;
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

}  // namespace onnx_opt::ops
