#include "rewrite/emit_view.hpp"

#include <algorithm>
#include <limits>

#include "rewrite/emit.hpp"
#include "rewrite/emit_shape.hpp"

namespace onnx_opt {
namespace {

/// The axes of size 1 that `longer` has beyond `shorter`, if that is all that sets them apart.
std::optional<Ints> inserted_axes(const Dims& shorter, const Dims& longer) {
  Ints axes;
  size_t matched = 0;
  for (size_t axis = 0; axis < longer.size(); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

template <class T>
std::vector<T> picked(const std::vector<T>& items, const Ints& indices) {
  std::vector<T> result;
  for (const int64_t index : indices) result.push_back(items[index]);
  return result;
}

/// The indices of `runs` from the source's outermost to its innermost, if they tile the source.
std::optional<Ints> source_order(const Layout::Axis& runs) {
  Ints order(runs.size());
  Dim stride = 1;
  for (size_t position = runs.size(); position-- > 0;) {
    const auto run = std::ranges::find(runs, stride, &Factor::stride);
    if (run == runs.end()) return std::nullopt;
    order[position] = run - runs.begin();
    stride = stride * run->size;
  }
  return order;
}

/// The permutation of `dims` that puts its consecutive blocks, of `sizes`, into `order`. The axes
/// of size 1 go where `like` has its own, if it has as many, and otherwise stay where they are.
std::optional<Ints> block_permutation(const Dims& dims, const Dims& sizes, const Ints& order,
                                      const Dims& like) {
  std::vector<Ints> blocks(sizes.size());
  Ints ones;
  size_t block = 0;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1 && block == sizes.size()) return std::nullopt;
    (dims[axis] == 1 ? ones : blocks[block]).push_back(axis);
    if (dims[axis] != 1 && product(picked(dims, blocks[block])) == sizes[block]) ++block;
  }
  if (block != sizes.size()) return std::nullopt;

  Ints others;
  for (const Ints& axes : picked(blocks, order))
    others.insert(others.end(), axes.begin(), axes.end());
  const bool fits = like.size() == dims.size() && std::ranges::count(like, Dim(1)) == ones.size();
  Ints permutation;
  auto one = ones.begin(), other = others.begin();
  for (const Dim& dim : fits ? like : dims) permutation.push_back(dim == 1 ? *one++ : *other++);
  return permutation;
}

LayoutPlan priced(const Dims& source, LayoutPlan plan) {
  const auto add_reshape = [&](const Dims& from, const Dims& to) {
    if (from == to) return;
    ++plan.nodes;
    plan.computed_targets +=
        !has_constant_target(from, to) && !inserted_axes(from, to) && !inserted_axes(to, from);
  };
  add_reshape(source, plan.before);
  plan.nodes += !plan.permutation.empty();
  add_reshape(plan.permutation.empty() ? plan.before : picked(plan.before, plan.permutation),
              plan.after);
  return plan;
}

const Value* computable(const Value* value, const Dims& dims) {
  if (!value) {
    throw Declined(
        decline("sizes-unknown",
                "the sizes of a shape of rank {} cannot be computed at this point of the graph",
                dims.size()));
  }
  return value;
}

/// `layout` with an axis for each factor, so that Expand can make the repeated ones.
Layout one_axis_per_factor(const Layout& layout) {
  std::vector<Layout::Axis> axes;
  for (const Layout::Axis& axis : layout.axes()) {
    if (axis.empty()) axes.emplace_back();
    for (const Factor& factor : axis) axes.push_back({factor});
  }
  return Layout(std::move(axes), layout.offset());
}

Layout without_repeats(const Layout& layout) {
  std::vector<Layout::Axis> axes = layout.axes();
  for (Layout::Axis& axis : axes)
    std::erase_if(axis, [](const Factor& f) { return f.stride == 0; });
  return Layout(std::move(axes), layout.offset());
}

}  // namespace

std::optional<LayoutPlan> plan_layout(const Dims& source, const Layout& layout) {
  const Dims result = layout.dims();
  const Layout::Axis runs = layout.runs();
  const std::optional<Ints> order = source_order(runs);
  if (!order || layout.offset() != 0) return std::nullopt;
  if (runs.size() <= 1) return priced(source, {source, {}, result});

  Dims sizes;
  for (const Factor& run : runs) sizes.push_back(run.size);
  const Dims source_sizes = picked(sizes, *order);
  std::vector<LayoutPlan> plans;
  if (const auto back = block_permutation(result, sizes, *order, source))
    plans.push_back(priced(source, {picked(result, *back), inverse_permutation(*back), result}));
  if (const auto forth =
          block_permutation(source, source_sizes, inverse_permutation(*order), result))
    plans.push_back(priced(source, {source, *forth, result}));
  plans.push_back(priced(source, {source_sizes, inverse_permutation(*order), result}));
  return *std::ranges::min_element(plans, {}, [](const LayoutPlan& plan) {
    return std::pair(plan.nodes + plan.computed_targets, plan.computed_targets);
  });
}

const Value* emit_plan(Patch& patch, const Value* source, const LayoutPlan& plan) {
  const Value* grouped = emit_regrouped(patch, source, plan.before);
  return emit_regrouped(patch, emit_transpose(patch, grouped, plan.permutation), plan.after);
}

const Value* emit_regrouped(Patch& patch, const Value* x, const Dims& dims) {
  if (x->shape) {
    if (const auto axes = inserted_axes(*x->shape, dims)) return emit_unsqueeze(patch, x, *axes);
    if (const auto axes = inserted_axes(dims, *x->shape)) return emit_squeeze(patch, x, *axes);
  }
  return computable(emit_reshape(patch, x, dims), dims);
}

const Value* emit_expand(Patch& patch, const Value* x, const Dims& dims) {
  Dims target = dims;
  for (int64_t back = 1; back <= std::min<int64_t>(x->rank(), std::ssize(dims)); ++back) {
    if (x->dim(-back) == target.end()[-back]) target.end()[-back] = 1;
  }
  if (x->rank() >= std::ssize(dims) && product(target) == 1) return x;
  return patch.add("Expand", {x, emit_sizes(patch, target)});
}

const Value* emit_window(Patch& patch, const Value* x, int64_t axis, const Dim& start,
                         const Dim& count) {
  if (start == 0 && count == x->dim(axis)) return x;
  const Dim end =
      start + count == x->dim(axis) ? std::numeric_limits<int64_t>::max() : start + count;
  if (start.is_constant() && end.is_constant())
    return emit_slice(patch, x, axis, start.offset(), end.offset());
  return patch.add("Slice",
                   {x, emit_sizes(patch, {start}), emit_sizes(patch, {end}), patch.ints({axis})});
}

const Value* emit_positions(Patch& patch, const Dim& start, const Dim& end) {
  return patch.add("Range", {emit_size(patch, start), emit_size(patch, end), emit_size(patch, 1)});
}

const Value* emit_sizes(Patch& patch, const Dims& dims) {
  return computable(emit_dims(patch, dims), dims);
}

const Value* emit_size(Patch& patch, const Dim& dim) {
  return computable(emit_dim(patch, dim), {dim});
}

const Value* emit_layout(Patch& patch, const Value* source, const Layout& layout) {
  if (layout.repeats()) {
    const Layout spread = one_axis_per_factor(layout);
    const Value* once = emit_layout(patch, source, without_repeats(spread));
    return emit_regrouped(patch, emit_expand(patch, once, spread.dims()), layout.dims());
  }
  const std::optional<LayoutPlan> plan = plan_layout(source->shape.value(), layout);
  if (!plan) {
    throw Declined(decline("no-layout",
                           "'{}' cannot be rearranged into the {} axes that are needed",
                           source->name, layout.dims().size()));
  }
  return emit_plan(patch, source, *plan);
}

int layout_cost(const Value& source, const Layout& layout) {
  constexpr int kCopy = 4;
  const auto plan = plan_layout(source.shape.value(), without_repeats(layout));
  if (!plan) return 4 * kCopy;
  return plan->nodes + (plan->permutation.empty() ? 0 : kCopy) + (layout.repeats() ? kCopy : 0);
}

}  // namespace onnx_opt
