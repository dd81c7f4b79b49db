#pragma once

#include <optional>
#include <vector>

#include "ir/dim.hpp"
#include "ir/tensor.hpp"

namespace onnx_opt {

/// `size` steps through a source's elements, `stride` apart. A stride of 0 repeats an element.
struct Factor {
  Dim size;
  Dim stride;
  bool operator==(const Factor&) const = default;
};

/// Says which element of a dense source stands at each position of a tensor. Reshape, Transpose,
/// Squeeze, Unsqueeze, Flatten, Expand, Tile, Slice and Split all map one layout to another, so any
/// chain of them is one Layout, and chains that do the same have equal Layouts.
class Layout {
 public:
  /// Outermost first. No factor has size 1, and no two could be written as one.
  using Axis = std::vector<Factor>;

  explicit Layout(std::vector<Axis> axes = {}, Dim offset = 0);
  static Layout dense(const Dims& dims);

  const std::vector<Axis>& axes() const { return axes_; }
  const Dim& offset() const { return offset_; }
  int64_t rank() const { return std::ssize(axes_); }
  Dims dims() const;
  /// All factors in order, joined across axes where they can be.
  Axis runs() const;
  /// Whether the elements follow each other as they do in the source.
  bool is_dense() const;
  bool repeats() const;

  Layout transposed(const Ints& permutation) const;
  /// Absent if an axis would have to begin in the middle of a factor.
  std::optional<Layout> reshaped(const Dims& to) const;
  /// Absent unless each size is provably kept or is 1.
  std::optional<Layout> broadcast_to(const Dims& to) const;
  /// Positions `start`, `start + step`, ... of `axis`, `count` in all.
  std::optional<Layout> sliced(int64_t axis, const Dim& start, const Dim& count,
                               int64_t step = 1) const;
  Layout with_axis(int64_t axis, Axis factors) const;

  bool operator==(const Layout&) const = default;

 private:
  std::vector<Axis> axes_;
  Dim offset_;
};

Dim size_of(const Layout::Axis& axis);
/// `dims` with sizes of 1 in front, as broadcasting to `rank` axes adds them.
Dims padded_to(const Dims& dims, size_t rank);
Ints inverse_permutation(const Ints& permutation);
/// [batch, heads, length, size] as [batch, length, heads * size].
Layout heads_merged(const Layout& by_head);
/// A dense [batch, length, heads * size] as `dims`, which are [batch, heads, length, size].
Layout heads_split(const Dims& dims);

}  // namespace onnx_opt
