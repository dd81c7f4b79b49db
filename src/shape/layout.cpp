#include "shape/layout.hpp"

#include <algorithm>

namespace onnx_opt {
namespace {

Layout::Axis joined(const Layout::Axis& factors) {
  Layout::Axis result;
  for (const Factor& factor : factors) {
    if (factor.size == 1) continue;
    if (!result.empty() && result.back().stride == factor.size * factor.stride) {
      result.back() = {result.back().size * factor.size, factor.stride};
    } else {
      result.push_back(factor);
    }
  }
  return result;
}

/// Takes an axis of `size` off the end of `factors`, splitting one of them if need be.
std::optional<Layout::Axis> take_innermost(Layout::Axis& factors, Dim size) {
  Layout::Axis axis;
  while (size != 1) {
    if (factors.empty() || size == 0 || factors.back().size == 0) return std::nullopt;
    const Factor inner = factors.back();
    if (const std::optional<Dim> rest = exact_div(size, inner.size)) {
      axis.insert(axis.begin(), inner);
      factors.pop_back();
      size = *rest;
    } else if (const std::optional<Dim> outer = exact_div(inner.size, size)) {
      axis.insert(axis.begin(), {size, inner.stride});
      factors.back() = {*outer, inner.stride * size};
      size = 1;
    } else {
      return std::nullopt;
    }
  }
  return axis;
}

}  // namespace

Dim size_of(const Layout::Axis& axis) {
  Dim size = 1;
  for (const Factor& factor : axis) size = size * factor.size;
  return size;
}

Layout::Layout(std::vector<Axis> axes, Dim offset)
    : axes_(std::move(axes)), offset_(std::move(offset)) {
  for (Axis& axis : axes_) axis = joined(axis);
}

Layout Layout::dense(const Dims& dims) {
  std::vector<Axis> axes(dims.size());
  Dim stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    axes[axis] = {{dims[axis], stride}};
    stride = stride * dims[axis];
  }
  return Layout(std::move(axes));
}

Dims Layout::dims() const {
  Dims sizes;
  for (const Axis& axis : axes_) sizes.push_back(size_of(axis));
  return sizes;
}

Layout::Axis Layout::runs() const {
  Axis all;
  for (const Axis& axis : axes_) all.insert(all.end(), axis.begin(), axis.end());
  return joined(all);
}

bool Layout::is_dense() const {
  const Axis all = runs();
  return all.empty() || (all.size() == 1 && all[0].stride == 1);
}

bool Layout::repeats() const { return std::ranges::count(runs(), Dim(0), &Factor::stride) > 0; }

Layout Layout::transposed(const Ints& permutation) const {
  Layout result({}, offset_);
  for (const int64_t axis : permutation) result.axes_.push_back(axes_.at(axis));
  return result;
}

std::optional<Layout> Layout::reshaped(const Dims& to) const {
  // Dense data can take any shape, even one whose size is not provably the same.
  if (is_dense()) return Layout(dense(to).axes_, offset_);
  Axis factors = runs();
  std::vector<Axis> axes(to.size());
  for (size_t axis = to.size(); axis-- > 0;) {
    std::optional<Axis> taken = take_innermost(factors, to[axis]);
    if (!taken) return std::nullopt;
    axes[axis] = std::move(*taken);
  }
  if (!factors.empty()) return std::nullopt;
  return Layout(std::move(axes), offset_);
}

std::optional<Layout> Layout::broadcast_to(const Dims& to) const {
  if (to.size() < axes_.size()) return std::nullopt;
  std::vector<Axis> axes(to.size() - axes_.size());
  axes.insert(axes.end(), axes_.begin(), axes_.end());
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (axes[axis].empty()) axes[axis] = {{to[axis], 0}};
    if (size_of(axes[axis]) != to[axis]) return std::nullopt;
  }
  return Layout(std::move(axes), offset_);
}

std::optional<Layout> Layout::sliced(int64_t axis, const Dim& start, const Dim& count,
                                     int64_t step) const {
  std::vector<Axis> axes = axes_;
  Axis& factors = axes.at(axis);
  if (factors.empty()) return count == 1 ? std::optional(*this) : std::nullopt;

  // Only the outermost factor can be cut, so the inner ones must be taken whole.
  const Dim inner = size_of({factors.begin() + 1, factors.end()});
  if (inner == 0 || (step != 1 && inner != 1)) return std::nullopt;
  const std::optional<Dim> first = exact_div(start, inner);
  const std::optional<Dim> taken = exact_div(count, inner);
  if (!first || !taken) return std::nullopt;
  const Dim stride = factors.front().stride;
  factors.front() = {*taken, stride * step};
  return Layout(std::move(axes), offset_ + *first * stride);
}

Layout Layout::with_axis(int64_t axis, Axis factors) const {
  std::vector<Axis> axes = axes_;
  axes.at(axis < 0 ? axis + rank() : axis) = std::move(factors);
  return Layout(std::move(axes), offset_);
}

Dims padded_to(const Dims& dims, size_t rank) {
  Dims padded(rank - std::min(rank, dims.size()), 1);
  padded.insert(padded.end(), dims.begin(), dims.end());
  return padded;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints result(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int64_t>(i);
  return result;
}

Layout heads_merged(const Layout& by_head) {
  const std::vector<Layout::Axis>& axes = by_head.axes();
  Layout::Axis features = axes[1];
  features.insert(features.end(), axes[3].begin(), axes[3].end());
  return Layout({axes[0], axes[2], features}, by_head.offset());
}

Layout heads_split(const Dims& dims) {
  return Layout::dense({dims[0], dims[2], dims[1], dims[3]}).transposed({0, 2, 1, 3});
}

}  // namespace onnx_opt
