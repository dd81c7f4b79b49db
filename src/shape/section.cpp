#include "shape/section.hpp"

#include <limits>
#include <numeric>

#include "ir/operands.hpp"
#include "ops/slice.hpp"

namespace onnx_opt {
namespace {

/// Exporters write "to the end" as the largest int64 or int32. No real axis is that long.
constexpr int64_t kUnbounded = std::numeric_limits<int32_t>::max();

/// Where a Slice with a positive step puts `bound` on an axis of `size`.
Dim position_of(int64_t bound, const Dim& size) {
  if (bound >= kUnbounded) return size;
  if (bound <= -kUnbounded) return 0;
  return bound < 0 ? max_of(size + bound, 0) : min_of(bound, size);
}

std::optional<Section> sliced_section(const Node& slice) {
  const auto ranges = ops::ranges_of(slice);
  if (!ranges || ranges->size() != 1 || ranges->front().step != 1) return std::nullopt;
  const ops::AxisRange& range = ranges->front();
  const Dim& size = slice.input(0)->dim(range.axis);
  return Section{slice.input(0), range.axis, position_of(range.start, size),
                 position_of(range.end, size)};
}

std::optional<Section> gathered_section(const Node& gather) {
  const Value* source = gather.input(0);
  const int64_t index_rank = gather.input(1)->rank();
  const auto axis = normalized_axis(gather.int_attr("axis", 0), source->rank());
  if (!axis || (index_rank != 0 && index_rank != 1)) return std::nullopt;
  const auto indices = known_ints(gather.input(1));
  if (!indices || indices->empty()) return std::nullopt;

  const int64_t first = indices->front();
  if (first <= -kUnbounded || first >= kUnbounded) return std::nullopt;
  Ints consecutive(indices->size());
  std::iota(consecutive.begin(), consecutive.end(), first);
  if (*indices != consecutive || (first < 0 && indices->back() >= 0)) return std::nullopt;

  const Dim& size = source->dim(*axis);
  const Dim begin = first < 0 ? size + first : Dim(first);
  const Dim end = begin + std::ssize(*indices);
  // An index out of range is an error at run time, which no rule should hide.
  if (provably_le(begin + 1, 0) || provably_le(size + 1, end)) return std::nullopt;
  return Section{source, *axis, begin, end, index_rank == 0};
}

std::optional<Section> split_section(const Node& split, size_t index) {
  const auto axis = normalized_axis(split.int_attr("axis", 0), split.input(0)->rank());
  if (!axis) return std::nullopt;
  Section section{split.input(0), *axis, 0, 0};
  for (const Value* part : split.outputs().first(index + 1)) {
    if (!part || part->rank() != section.source->rank()) return std::nullopt;
    section.begin = section.end;
    section.end = section.end + part->dim(*axis);
  }
  return section;
}

}  // namespace

std::optional<Section> section_of(const Node& node) {
  if (node.is("Slice")) return sliced_section(node);
  if (node.is("Gather")) return gathered_section(node);
  return std::nullopt;
}

std::optional<Section> section_of(const Value& value) {
  const Node* producer = value.producer();
  if (!producer) return std::nullopt;
  if (producer->is("Split")) return split_section(*producer, value.output_index());
  return section_of(*producer);
}

}  // namespace onnx_opt
