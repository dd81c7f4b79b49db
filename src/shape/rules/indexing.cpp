// Operators that cut, join, pad and index tensors.

#include <algorithm>

#include "ir/operands.hpp"
#include "ops/pad.hpp"
#include "ops/slice.hpp"
#include "shape/elements.hpp"
#include "shape/facts.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// Narrows the positions of one axis, or forgets all if the range is not constant.
void select_range(std::optional<Selection>& selection, int64_t axis, const ops::SliceRange& range,
                  int64_t step) {
  if (!range.first.is_constant() || !range.count.is_constant()) selection.reset();
  if (!selection) return;
  Ints& positions = (*selection)[axis];
  positions.clear();
  for (int64_t index = 0; index < range.count.offset(); ++index) {
    positions.push_back(range.first.offset() + index * step);
  }
}

void slice(Inference& in) {
  const auto axes = ops::slice_of(in.node());
  if (!axes) {
    in.out().shape = in.unknown_shape(in.rank(0));
    return;
  }
  const Value& data = *in.node().input(0);
  Dims shape = in.shape(0);
  std::optional<Selection> selection = select_all(data);
  for (const ops::SlicedAxis& sliced : *axes) {
    const auto range = range_of(sliced, in.dim(0, sliced.axis));
    shape[sliced.axis] = range ? range->count : in.unknown(sliced.axis);
    range ? select_range(selection, sliced.axis, *range, *sliced.step) : selection.reset();
  }
  in.out().shape = std::move(shape);
  if (selection) in.out().elements = take_elements(data, *selection);
}

/// The parts of a Split that lists no sizes.
Dims even_parts(const Inference& in, const Dim& size) {
  const int64_t count = std::ssize(in.node().outputs());
  if (in.node().opset() < 18) return Dims(count, in.divide(size, count));
  Dims parts(count, ceil_div(size, count));
  parts.back() = size - parts.front() * (count - 1);
  return parts;
}

void split(Inference& in) {
  const int64_t axis = axis_in(in.node().int_attr("axis", 0), in.rank(0));
  std::optional<Dims> parts = in.operands().sizes("split", 1);
  if (parts && parts->empty()) parts = even_parts(in, in.dim(0, axis));
  const Value& data = *in.node().input(0);
  Dim offset;
  for (size_t index = 0; index < in.node().outputs().size(); ++index) {
    Dims& shape = in.out(index).shape.emplace(in.shape(0));
    shape[axis] = parts ? parts->at(index) : in.unknown(axis, index);
    std::optional<Selection> selection = select_all(data);
    if (!provably_le(shape[axis], in.dim(0, axis))) selection.reset();
    select_range(selection, axis, {.first = offset, .count = shape[axis]}, 1);
    if (selection && parts) in.out(index).elements = take_elements(data, *selection);
    offset = offset + shape[axis];
  }
  if (parts) in.equal(offset, in.dim(0, axis));
}

/// A list in which some sizes are known says more than none, so the others get symbols.
std::optional<Dims> concatenated_elements(const Inference& in, const Dims& shape, int64_t axis) {
  const auto inputs = in.node().inputs();
  const auto count = product(shape).constant();
  const auto is_known = [](const Value* value) { return value->elements.has_value(); };
  if (!count || *count > kMaxElements || std::ranges::none_of(inputs, is_known))
    return std::nullopt;
  const bool may_name = shape.size() == 1 && in.dtype(0) == DType::Int64;
  if (!may_name && !std::ranges::all_of(inputs, is_known)) return std::nullopt;

  Dims elements;
  const int64_t rows = *count == 0 ? 0 : product(std::span(shape).first(axis)).offset();
  for (int64_t row = 0; row < rows; ++row) {
    for (const Value* input : inputs) {
      const int64_t width = product(input->shape.value()).constant().value() / rows;
      for (int64_t index = row * width; index < (row + 1) * width; ++index) {
        elements.push_back(input->elements ? input->elements->at(index)
                                           : in.facts().symbols().element(*input, index));
      }
    }
  }
  return elements;
}

/// Whether it may hold the scan output of a Loop that made no trip, whose other sizes a runtime can
/// only guess.
bool may_be_empty_scan(const Value* value) {
  constexpr int kMaxSteps = 8;
  for (int step = 0; step < kMaxSteps && value && value->producer(); ++step) {
    const Node& node = *value->producer();
    if (node.is("Loop")) return value->output_index() + 2 >= node.inputs().size();
    if (!has_trait(node, Trait::KeepsShape | Trait::Elementwise | Trait::MovesData)) break;
    value = node.input(0);
  }
  return false;
}

void concat(Inference& in) {
  if (std::ranges::count(in.node().inputs(), nullptr) > 0) return;
  std::optional<Dims> shape;
  int64_t axis = 0;
  bool all_known = true;
  // ONNX Runtime lets an empty operand have any other sizes.
  const auto is_empty = [](const Value* value) {
    return value->constant && value->constant.size() == 0;
  };
  const bool all_empty = std::ranges::all_of(in.node().inputs(), is_empty);
  const bool has_empty = std::ranges::any_of(in.node().inputs(), [](const Value* value) {
    return !value->constant && value->shape && std::ranges::count(*value->shape, 0) > 0;
  });
  const bool proves_sizes = std::ranges::none_of(in.node().inputs(), may_be_empty_scan);
  for (const Value* input : in.node().inputs()) {
    all_known &= input->shape.has_value();
    if (!input->shape) continue;
    if (is_empty(input) && !all_empty) {
      const auto own_axis = normalized_axis(in.node().int_attr("axis", 0), input->rank());
      if (!own_axis || input->dim(*own_axis) == 0) continue;
    }
    if (!shape) {
      shape = input->shape;
      axis = axis_in(in.node().int_attr("axis", 0), input->rank());
      continue;
    }
    if (input->shape->size() != shape->size()) return;
    for (int64_t other = 0; other < input->rank(); ++other) {
      Dim& size = (*shape)[other];
      if (other != axis && has_empty && (size - input->dim(other)).is_constant() &&
          size != input->dim(other))
        return;
      if (other == axis) {
        size = size + input->dim(other);
      } else if (size != input->dim(other)) {
        size = proves_sizes ? in.equal(size, input->dim(other)) : in.unknown(other);
      }
    }
  }
  if (shape && !all_known) (*shape)[axis] = in.unknown(axis);
  if (shape && all_known) in.out().elements = concatenated_elements(in, *shape, axis);
  in.out().shape = std::move(shape);
}

void gather(Inference& in) {
  const int64_t axis = axis_in(in.node().int_attr("axis", 0), in.rank(0));
  Dims& shape = in.out().shape.emplace(in.shape(0));
  shape.insert(shape.erase(shape.begin() + axis), in.shape(1).begin(), in.shape(1).end());

  auto indices = in.elements(1) ? constants_of(*in.elements(1)) : std::nullopt;
  if (!indices) return;
  const std::optional<int64_t> size = in.dim(0, axis).constant();
  for (const int64_t index : *indices) {
    if (size && !normalized_axis(index, *size))
      in.cannot_run(text("it reads position {} of an axis of size {}", index, *size));
  }
  const Value& data = *in.node().input(0);
  std::optional<Selection> selection = select_all(data);
  if (!selection) return;
  for (int64_t& index : *indices) index = axis_in(index, in.dim(0, axis).offset());
  (*selection)[axis] = std::move(*indices);
  in.out().elements = take_elements(data, *selection);
}

void gather_elements(Inference& in) {
  if (in.has_shape(1)) in.out().shape = in.shape(1);
}

void gather_nd(Inference& in) {
  const auto depth = in.dim(1, -1).constant();
  const int64_t batch_dims = in.node().int_attr("batch_dims", 0);
  if (!depth || batch_dims < 0 || batch_dims > in.rank(0) || *depth > in.rank(0) - batch_dims)
    return;
  Dims& shape = in.out().shape.emplace(in.shape(1).begin(), in.shape(1).end() - 1);
  shape.insert(shape.end(), in.shape(0).begin() + batch_dims + *depth, in.shape(0).end());
}

void pad(Inference& in) {
  const auto pad = ops::pad_of(in.node());
  Dims& shape = in.out().shape.emplace(pad ? in.shape(0) : in.unknown_shape(in.rank(0)));
  if (!pad) return;
  for (const int64_t axis : pad->axes) {
    const std::optional<Dims>& added = pad->amounts;
    if (added && pad->mode == ops::Pad::Mode::Reflect && shape[axis].is_constant()) {
      const auto widest = max_of((*added)[axis], (*added)[axis + in.rank(0)]).constant();
      if (widest > 0 && widest >= shape[axis].offset())
        in.cannot_run(
            text("it reflects {} positions of an axis of size {}", *widest, shape[axis].offset()));
    }
    shape[axis] =
        added ? shape[axis] + (*added)[axis] + (*added)[axis + in.rank(0)] : in.unknown(axis);
  }
}

void compress(Inference& in) {
  if (!in.node().find_attribute("axis")) {
    in.out().shape = in.unknown_shape(1);
  } else if (in.has_shape(0)) {
    const int64_t axis = axis_in(in.node().int_attr("axis", 0), in.rank(0));
    in.out().shape.emplace(in.shape(0))[axis] = in.unknown(axis);
  }
}

void non_zero(Inference& in) {
  // Runtimes disagree on a scalar.
  const bool has_axes = in.has_shape(0) && in.rank(0) > 0;
  in.out().shape = {has_axes ? in.rank(0) : in.unknown(0), in.unknown(1)};
}

void non_max_suppression(Inference& in) { in.out().shape = {in.unknown(0), 3}; }

void top_k(Inference& in) {
  const int64_t axis = axis_in(in.node().int_attr("axis", -1), in.rank(0));
  const auto k = in.has_input(1) ? in.scalar(1) : Dim(in.node().int_attr("k", 0));
  Dims shape = in.shape(0);
  if (k) in.require_at_most(*k, shape[axis]);
  shape[axis] = k ? *k : in.unknown(axis, in.node().output(0) ? 0 : 1);
  in.out(0).shape = in.out(1).shape = shape;
}

constexpr ShapeRule kRules[] = {
    {"Slice", slice},
    {"Split", split},
    {"Concat", concat, 0},
    {"Gather", gather, 2},
    {"GatherElements", gather_elements, 0},
    {"GatherND", gather_nd, 2},
    {"Pad", pad},
    {"Compress", compress, 0},
    {"NonZero", non_zero, 0, has_type<DType::Int64>},
    {"NonMaxSuppression", non_max_suppression, 0, has_type<DType::Int64>},
    {"TopK", top_k, 1, has_type<DType::Int64, 1>},
};

}  // namespace

std::span<const ShapeRule> indexing_shape_rules() { return kRules; }

}  // namespace onnx_opt
