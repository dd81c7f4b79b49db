#include "rewrite/emit_slice.hpp"

#include <limits>

#include "rewrite/emit.hpp"

namespace onnx_opt {
namespace {

/// The bound with which a Slice reaches `position` on an axis of `size`.
std::optional<int64_t> bound_of(const Dim& position, const Dim& size) {
  if (position.is_constant()) return position.constant();
  const auto from_end = (position - size).constant();
  return from_end == 0 ? std::numeric_limits<int64_t>::max() : from_end;
}

}  // namespace

const Value* emit_ranges(Patch& patch, const Value* x, const ops::AxisRanges& ranges) {
  Ints starts, ends, axes, steps;
  for (const ops::AxisRange& range : ranges) {
    starts.push_back(range.start);
    ends.push_back(range.end);
    axes.push_back(range.axis);
    steps.push_back(range.step);
  }
  if (patch.opset() < 10) {
    return patch.add("Slice", {x}, {{"starts", starts}, {"ends", ends}, {"axes", axes}});
  }
  return patch.add("Slice",
                   {x, patch.ints(starts), patch.ints(ends), patch.ints(axes), patch.ints(steps)});
}

const Value* emit_section(Patch& patch, const Section& section) {
  const Value* x = section.source;
  const Dim& size = x->dim(section.axis);
  if (section.begin == 0 && section.end == size) {
    return section.drops_axis ? emit_squeeze(patch, x, {section.axis}) : x;
  }
  const auto start = bound_of(section.begin, size);
  const auto end = bound_of(section.end, size);
  if (!start || !end) return nullptr;
  if (!section.drops_axis) return emit_slice(patch, x, section.axis, *start, *end);
  const Value* index = patch.scalar(DType::Int64, static_cast<double>(*start));
  return patch.add("Gather", {x, index}, {{"axis", section.axis}});
}

}  // namespace onnx_opt
