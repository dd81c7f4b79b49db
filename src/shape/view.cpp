#include "shape/view.hpp"

#include <algorithm>
#include <cmath>

#include "ir/operands.hpp"
#include "ops/slice.hpp"

namespace onnx_opt {
namespace {

/// Where a Slice or Gather starts, if that is the same place whatever the size of the axis.
std::optional<Dim> position(int64_t index, const Dim& size) {
  if (index >= 0) return index;
  const std::optional<int64_t> known = size.constant();
  return known && index >= -*known ? std::optional<Dim>(index + *known) : std::nullopt;
}

std::optional<Layout> after_slice(std::optional<Layout> layout, const Node& slice) {
  const auto axes = ops::slice_of(slice);
  if (!axes) return std::nullopt;
  for (const auto& [axis, bound, end, step] : *axes) {
    if (!layout || !bound || !bound->is_constant() || step.value_or(0) < 1) return std::nullopt;
    const auto start = position(bound->offset(), layout->dims()[axis]);
    if (!start) return std::nullopt;
    layout = layout->sliced(axis, *start, slice.output()->dim(axis), *step);
  }
  return layout;
}

std::optional<Layout> after_split(const Layout& layout, const Value& part) {
  const Node& split = *part.producer();
  const auto axis = normalized_axis(split.int_attr("axis", 0), layout.rank());
  if (!axis) return std::nullopt;
  Dim start = 0;
  for (const Value* earlier : split.outputs().first(part.output_index())) {
    if (!earlier || earlier->rank() != layout.rank()) return std::nullopt;
    start = start + earlier->dim(*axis);
  }
  return layout.sliced(*axis, start, part.dim(*axis));
}

std::optional<Layout> after_gather(const Layout& layout, const Node& gather) {
  const auto axis = normalized_axis(gather.int_attr("axis", 0), layout.rank());
  const std::optional<double> index = single_number(gather.input(1));
  if (!axis || !index) return std::nullopt;
  const auto start = position(gather.input(1)->constant.int_at(0), layout.dims()[*axis]);
  const auto row = start ? layout.sliced(*axis, *start, 1) : std::nullopt;
  return row ? row->reshaped(*gather.output()->shape) : std::nullopt;
}

std::optional<Layout> after_tile(Layout layout, const Node& tile) {
  const std::optional<Ints> copies = known_ints(tile.input(1));
  if (!copies || std::ssize(*copies) != layout.rank()) return std::nullopt;
  for (int64_t axis = 0; axis < layout.rank(); ++axis) {
    Layout::Axis factors = layout.axes()[axis];
    factors.insert(factors.begin(), {(*copies)[axis], 0});
    layout = layout.with_axis(axis, std::move(factors));
  }
  return layout;
}

bool has_elements(const Value* value) {
  return value && value->shape && std::ranges::count(*value->shape, Dim(0)) == 0;
}

/// The data that `node` rearranges, if a trace may look through it.
const Value* data_behind(const Node& node, Through& through) {
  if (through.scales) {
    if (const std::optional<Scaling> scaling = scaling_of(node)) return scaling->x;
  }
  const bool is_cut =
      has_trait(node, Trait::Cuts) && (!node.is("Gather") || single_number(node.input(1)));
  if (has_trait(node, Trait::Rearranges) || (through.repeats && has_trait(node, Trait::Repeats)) ||
      (is_cut && through.cuts-- > 0))
    return node.input(0);
  return nullptr;
}

}  // namespace

std::optional<Scaling> scaling_of(const Node& node) {
  if (!has_trait(node, Trait::Scales) || node.inputs().size() != 2) return std::nullopt;
  for (const size_t index : {1, 0}) {
    const Value *number = node.input(index), *operand = node.input(1 - index);
    const std::optional<double> held = single_number(number);
    if (!held || !operand || (index == 0 && node.is("Div"))) continue;
    if (!is_float(number->dtype) || bit_width(number->dtype) < 16) continue;
    const double factor = node.is("Div") ? 1 / *held : *held;
    const bool keeps_rank = number->rank() <= std::max<int64_t>(operand->rank(), 0);
    if (keeps_rank && std::isnormal(static_cast<float>(factor))) return Scaling{operand, factor};
  }
  return std::nullopt;
}

std::optional<Layout> layout_after(const Layout& layout, const Value& result) {
  const Node& node = *result.producer();
  if (!has_elements(&result)) return std::nullopt;
  if (has_trait(node, Trait::Reshapes)) return layout.reshaped(*result.shape);
  if (node.is("Expand")) return layout.broadcast_to(*result.shape);
  if (node.is("Gather")) return after_gather(layout, node);
  if (result.rank() != layout.rank()) return std::nullopt;
  if (node.is("Tile")) return after_tile(layout, node);
  if (node.is("Slice")) return after_slice(layout, node);
  if (node.is("Split")) return after_split(layout, result);
  const auto permutation = node.is("Transpose") ? permutation_of(node) : std::nullopt;
  return permutation ? std::optional(layout.transposed(*permutation)) : std::nullopt;
}

View trace_view(const Value& value, const Through& through) {
  Through left = through;
  std::vector<const Value*> chain{&value};
  while (chain.size() <= through.max_nodes && chain.back()->producer()) {
    const Value* data = data_behind(*chain.back()->producer(), left);
    if (!has_elements(data)) break;
    chain.push_back(data);
  }

  View view{chain.back(), Layout::dense(chain.back()->shape.value())};
  for (auto step = chain.rbegin() + 1; step != chain.rend(); ++step) {
    const Value& result = **step;
    if (const std::optional<Scaling> scaling = scaling_of(*result.producer())) {
      view.scale *= scaling->factor;
    } else if (std::optional<Layout> next = layout_after(view.layout, result)) {
      view.layout = std::move(*next);
    } else {
      view = {&result, Layout::dense(*result.shape)};
      continue;
    }
    view.nodes.push_back(result.producer());
  }
  return view;
}

Rearranged follow_layout(const Value& value, Layout layout) {
  Rearranged end{&value, std::move(layout)};
  while (const Node* reader = end.value->only_reader()) {
    if (!has_trait(*reader, Trait::Rearranges) || reader->input(0) != end.value ||
        &reader->graph() != &value.graph())
      break;
    std::optional<Layout> next = layout_after(end.layout, *reader->output());
    if (!next) break;
    end = {reader->output(), std::move(*next)};
  }
  return end;
}

}  // namespace onnx_opt
