// Operators that rearrange or repeat a whole tensor.

#include <algorithm>

#include "ir/operands.hpp"
#include "shape/elements.hpp"
#include "shape/facts.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {
namespace {

/// The result has the first input's elements in their order.
void set_view(Inference& in, Dims shape) {
  in.out().shape = std::move(shape);
  if (const Dims* elements = in.elements(0)) in.out().elements = *elements;
}

/// Whether a run can succeed, with an empty result, although position `axis` copies a size.
bool other_size_may_be_zero(const Dims& target, size_t axis) {
  for (size_t other = 0; other < target.size(); ++other) {
    if (other != axis && !provably_le(1, target[other])) return true;
  }
  return false;
}

/// Without allowzero, a computed size that happens to be 0 copies an axis of the input instead.
/// Returns false if that has to be assumed not to happen.
bool rule_out_accidental_copy(Inference& in, const Dims& target, size_t axis) {
  const Dim& size = target[axis];
  if (in.learning() == Learning::None || provably_le(1, size)) return true;
  // Beside a -1, a size of 0 has no meaning of its own.
  bool never_meant = std::ranges::count(target, -1) > 0;
  if (in.has_shape(0)) {
    const bool has_axis = axis < in.shape(0).size();
    if (has_axis && is_zero_whenever(in.dim(0, axis), size)) return true;
    const bool copies_nonzero = has_axis && provably_le(1, in.dim(0, axis));
    if (!has_axis || (copies_nonzero && is_zero_whenever(product(in.shape(0)), size) &&
                      !other_size_may_be_zero(target, axis))) {
      in.require_positive(size);
      return true;
    }
    never_meant |= copies_nonzero;
  }
  in.facts().note_reshape_size(size, never_meant && in.learning() == Learning::Facts);
  return false;
}

void reshape(Inference& in) {
  const Dims* target = in.elements(1);
  if (!target) {
    const auto rank = in.length(1);
    if (rank) in.out().shape = in.unknown_shape(*rank);
    if (rank == 1 && in.has_shape(0)) set_view(in, {product(in.shape(0))});
    return;
  }
  const bool zero_copies = in.node().int_attr("allowzero", 0) == 0;
  Dims shape = *target;
  std::vector<size_t> open_axes;
  bool is_certain = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      shape[axis] = in.has_shape(0) ? in.dim(0, axis) : in.unknown(axis);
    } else if (!provably_le(0, shape[axis])) {
      open_axes.push_back(axis);
    } else if (zero_copies) {
      is_certain &= rule_out_accidental_copy(in, *target, axis);
    }
  }
  for (const size_t axis : open_axes) shape[axis] = 1;
  const Dim others = product(shape);
  for (const size_t axis : open_axes) shape[axis] = in.unknown(axis);

  const bool infers_one = open_axes.size() == 1 && (*target)[open_axes[0]] == -1;
  if (infers_one && is_certain) in.require_positive(others);
  if (in.has_shape(0) && open_axes.size() == 1 && (infers_one || provably_le(1, others))) {
    shape[open_axes[0]] = in.divide(product(in.shape(0)), others);
  } else if (in.has_shape(0) && open_axes.empty()) {
    in.equal(product(in.shape(0)), others);
  }
  set_view(in, std::move(shape));
}

void flatten(Inference& in) {
  if (!in.has_shape(0)) {
    in.out().shape = in.unknown_shape(2);
    return;
  }
  const int64_t given = in.node().int_attr("axis", 1);
  const int64_t axis = given == in.rank(0) ? given : axis_in(given, in.rank(0));
  const std::span<const Dim> shape = in.shape(0);
  set_view(in, {product(shape.first(axis)), product(shape.subspan(axis))});
}

std::vector<bool> marked_axes(const Ints& axes, int64_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) marked[axis_in(axis, rank)] = true;
  return marked;
}

void squeeze(Inference& in) {
  const auto axes = ints_operand(in.node(), "axes", 1);
  if (!axes) {
    const auto count = in.length(1);
    if (count > 0) in.out().shape = in.unknown_shape(in.rank(0) - *count);
    return;
  }
  const std::vector<bool> listed = marked_axes(*axes, in.rank(0));
  // Runtimes disagree on whether an empty list of axes means none or all.
  const bool empty_list = axes->empty() && in.has_input(1);
  Dims shape;
  for (int64_t axis = 0; axis < in.rank(0); ++axis) {
    const Dim& size = in.dim(0, axis);
    if (listed[axis]) {
      in.equal(size, 1);
    } else if (!axes->empty() || size == 0 || provably_le(2, size)) {
      shape.push_back(size);
    } else if (size != 1 || empty_list) {
      return;
    }
  }
  set_view(in, std::move(shape));
}

void unsqueeze(Inference& in) {
  const auto axes = ints_operand(in.node(), "axes", 1);
  if (!axes) {
    if (const auto count = in.length(1)) in.out().shape = in.unknown_shape(in.rank(0) + *count);
    return;
  }
  Dims shape;
  size_t next = 0;
  for (const bool is_new : marked_axes(*axes, in.rank(0) + std::ssize(*axes))) {
    shape.push_back(is_new ? 1 : in.shape(0).at(next++));
  }
  set_view(in, std::move(shape));
}

void transpose(Inference& in) {
  const auto permutation = permutation_of(in.node());
  if (!permutation) return;
  if (!in.has_shape(0)) {
    in.out().shape = in.unknown_shape(std::ssize(*permutation));
    return;
  }
  if (std::ssize(*permutation) != in.rank(0)) return;
  Dims& shape = in.out().shape.emplace();
  for (const int64_t axis : *permutation) shape.push_back(in.dim(0, axis));
  if (in.elements(0)) in.out().elements = transpose_elements(*in.node().input(0), *permutation);
}

void expand(Inference& in) {
  if (const Dims* target = in.elements(1)) {
    for (const Dim& size : *target) in.require_at_most(0, size);
    in.out().shape = in.broadcast(in.shape(0), *target);
    in.out().elements = broadcast_elements(*in.node().input(0), *in.out().shape);
  } else if (const auto length = in.length(1)) {
    Dims& shape = in.out().shape.emplace(in.unknown_shape(std::max(*length, in.rank(0))));
    for (int64_t back = 1; back <= in.rank(0); ++back) {
      const Dim& size = in.dim(0, -back);
      if (back > *length || provably_le(2, size)) shape[shape.size() - back] = size;
    }
  }
}

void tile(Inference& in) {
  const Dims* repeats = in.elements(1);
  Dims& shape = in.out().shape.emplace();
  for (int64_t axis = 0; axis < in.rank(0); ++axis) {
    shape.push_back(repeats ? in.dim(0, axis) * repeats->at(axis) : in.unknown(axis));
  }
  const Dims* elements = in.elements(0);
  if (!elements || shape.size() != 1 || !provably_le(shape[0], kMaxElements)) return;
  if (!shape[0].is_constant()) return;
  Dims& tiled = in.out().elements.emplace();
  for (int64_t index = 0; index < shape[0].offset(); ++index) {
    tiled.push_back((*elements)[index % elements->size()]);
  }
}

void depth_to_space(Inference& in) {
  const Dim block = in.node().int_attr("blocksize", 1);
  in.out().shape = {in.dim(0, 0), in.divide(in.dim(0, 1), block * block), in.dim(0, 2) * block,
                    in.dim(0, 3) * block};
}

void space_to_depth(Inference& in) {
  const Dim block = in.node().int_attr("blocksize", 1);
  in.out().shape = {in.dim(0, 0), in.dim(0, 1) * block * block, in.divide(in.dim(0, 2), block),
                    in.divide(in.dim(0, 3), block)};
}

constexpr ShapeRule kRules[] = {
    {"Reshape", reshape, 0},  {"Flatten", flatten, 0},          {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze}, {"Transpose", transpose, 0},      {"Expand", expand},
    {"Tile", tile},           {"DepthToSpace", depth_to_space}, {"SpaceToDepth", space_to_depth},
};

}  // namespace

std::span<const ShapeRule> layout_shape_rules() { return kRules; }

}  // namespace onnx_opt
