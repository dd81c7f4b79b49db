// Operators that sort and choose: TopK, Unique and NonMaxSuppression.

#include <algorithm>
#include <bit>
#include <cmath>

#include "exec/kernels/support.hpp"

namespace onnx_opt::kernels {
namespace {

/// Unsigned integers that are ordered as the elements are, with NaN last. Sorting these serves
/// every type, and stays well defined where comparing floats would not.
std::vector<uint64_t> sort_keys(const Tensor& x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  std::vector<uint64_t> keys;
  keys.reserve(x.size());
  with_number_type(x.dtype(), [&]<class T>(T) {
    for (const T value : x.values<T>()) {
      if constexpr (std::is_integral_v<T>) {
        keys.push_back(static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0));
      } else {
        const auto size = std::bit_cast<uint64_t>(std::abs(static_cast<double>(value)));
        keys.push_back(std::isnan(value) ? ~uint64_t{0} : value < 0 ? kSign - size : kSign + size);
      }
    }
  });
  return keys;
}

/// A key and its position, which breaks ties.
using Ranked = std::pair<uint64_t, int64_t>;

void top_k(KernelCall& call) {
  const Tensor& x = call.input(0);
  const int64_t axis = checked_axis(call.node().int_attr("axis", -1), x.rank());
  const int64_t k = call.opset() < 10 ? required_int(call, "k") : int_input(call, 1);
  require(k >= 0 && k <= x.dim(axis), "k is {}, but the axis has {} elements", k, x.dim(axis));
  const uint64_t flip = flag(call, "largest", true) ? ~uint64_t{0} : 0;
  const Ints dims = with_size(x.dims(), axis, k);
  const auto indices = call.output(1, DType::Int64, dims).mutable_values<int64_t>();

  const std::vector<uint64_t> keys = sort_keys(x);
  const Lanes from(x.dims(), axis);
  const Lanes to(dims, axis);
  Ints offsets(indices.size());
  for_each_lane(call, from, [&](int64_t lane) {
    const int64_t first = from.first(lane);
    std::vector<Ranked> ranked(from.length);
    for (int64_t i = 0; i < from.length; ++i) ranked[i] = {keys[first + i * from.stride] ^ flip, i};
    std::partial_sort(ranked.begin(), ranked.begin() + k, ranked.end());
    for (int64_t i = 0; i < k; ++i) {
      const int64_t at = to.first(lane) + i * to.stride;
      indices[at] = ranked[i].second;
      offsets[at] = first + ranked[i].second * from.stride;
    }
  });
  call.set_output(0, take(call, x.reshaped({x.size()}), 0, offsets).reshaped(dims));
}

/// The positions along `axis`, grouped by equal slices. The groups are in ascending order.
std::vector<Ints> equal_slices(const KernelCall& call, const Tensor& x, int64_t axis) {
  Ints order = with_axis(without_axis(ops::first_axes(x.rank()), axis), 0, axis);
  const std::vector<uint64_t> keys = sort_keys(permuted(call, x, order));
  const int64_t size = x.dim(axis) == 0 ? 0 : x.size() / x.dim(axis);
  const auto less = [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(std::span(keys).subspan(a * size, size),
                                                std::span(keys).subspan(b * size, size));
  };
  Ints positions = ops::first_axes(x.dim(axis));
  std::ranges::stable_sort(positions, less);
  std::vector<Ints> groups;
  for (const int64_t position : positions) {
    if (groups.empty() || less(groups.back().front(), position)) groups.emplace_back();
    groups.back().push_back(position);
  }
  return groups;
}

void unique(KernelCall& call) {
  Tensor x = call.input(0);
  if (!call.node().find_attribute("axis")) x = x.reshaped({x.size()});
  const int64_t axis = checked_axis(call.node().int_attr("axis", 0), x.rank());
  const auto inverse = call.output(2, DType::Int64, {x.dim(axis)}).mutable_values<int64_t>();
  std::vector<Ints> groups = equal_slices(call, x, axis);
  if (!flag(call, "sorted", true)) std::ranges::sort(groups);

  Ints firsts;
  Ints counts;
  for (const Ints& group : groups) {
    for (const int64_t position : group) inverse[position] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  call.set_output(0, take(call, x, axis, firsts));
  call.set_output(1, Tensor::list(firsts));
  call.set_output(3, Tensor::list(counts));
}

struct Box {
  float low_a, low_b, high_a, high_b;

  static Box read(const float* at, bool centered) {
    if (centered)
      return {at[0] - at[2] / 2, at[1] - at[3] / 2, at[0] + at[2] / 2, at[1] + at[3] / 2};
    return {std::min(at[0], at[2]), std::min(at[1], at[3]), std::max(at[0], at[2]),
            std::max(at[1], at[3])};
  }

  float area() const { return (high_a - low_a) * (high_b - low_b); }

  /// Intersection over union.
  float overlap(const Box& other) const {
    const Box common{std::max(low_a, other.low_a), std::max(low_b, other.low_b),
                     std::min(high_a, other.high_a), std::min(high_b, other.high_b)};
    if (common.high_a <= common.low_a || common.high_b <= common.low_b) return 0;
    return common.area() / (area() + other.area() - common.area());
  }
};

struct Suppression {
  int64_t max_boxes;
  float max_overlap;
  std::optional<float> min_score;
  bool centered;

  /// The boxes of one class that stay, best first. `keys` ranks the scores.
  Ints select(const float* boxes, std::span<const float> scores, const uint64_t* keys) const {
    std::vector<Ranked> candidates;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (!min_score || scores[i] > *min_score) candidates.emplace_back(~keys[i], i);
    }
    std::sort(candidates.begin(), candidates.end());
    Ints chosen;
    for (const Ranked& candidate : candidates) {
      if (std::ssize(chosen) >= max_boxes) break;
      const Box box = Box::read(boxes + 4 * candidate.second, centered);
      const bool suppressed = std::ranges::any_of(chosen, [&](int64_t better) {
        return box.overlap(Box::read(boxes + 4 * better, centered)) > max_overlap;
      });
      if (!suppressed) chosen.push_back(candidate.second);
    }
    return chosen;
  }
};

void non_max_suppression(KernelCall& call) {
  const Tensor& scores = call.input(1, DType::Float);
  require_rank(scores, 3, "scores");
  const int64_t classes = scores.dim(1);
  const int64_t count = scores.dim(2);
  require_dims(call.input(0), {scores.dim(0), count, 4}, "boxes");
  Suppression suppression{
      .max_boxes = call.has_input(2) ? int_input(call, 2) : 0,
      .max_overlap = call.has_input(3) ? static_cast<float>(double_input(call, 3)) : 0,
      .centered = flag(call, "center_point_box")};
  if (call.has_input(4)) suppression.min_score = double_input(call, 4);

  const std::vector<uint64_t> keys = sort_keys(scores);
  const float* boxes = call.input(0).values<float>().data();
  Ints selected;
  for (int64_t row = 0; row * count < scores.size(); ++row) {
    const int64_t batch = row / classes;
    const auto row_scores = scores.values<float>().subspan(row * count, count);
    for (const int64_t box :
         suppression.select(boxes + batch * count * 4, row_scores, &keys[row * count])) {
      selected.insert(selected.end(), {batch, row % classes, box});
    }
  }
  call.set_output(0, Tensor::list(selected).reshaped({std::ssize(selected) / 3, 3}));
}

}  // namespace

void add_selection_kernels(KernelTable& table) {
  table.add({.op = "TopK", .types = kNumbers, .fixed_type_outputs = {1}}, top_k);
  table.add({.op = "Unique",
             .since = 11,
             .types = kNumbers,
             .fixed_type_outputs = {1, 2, 3},
             .strings_as_ids = true},
            unique);
  table.add({.op = "NonMaxSuppression", .since = 10, .types = kFloat32}, non_max_suppression);
}

}  // namespace onnx_opt::kernels
