// Exporters spell `mask[batch, key]` and `mask[..., :n] = x` with a tensor of indices that is as
// large as the data, built by dozens of nodes.

#include <algorithm>

#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/positions.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kRangeOpset = 11;

/// What the indices take from one axis of the data.
struct Window {
  Dim start;
  Dim count = 1;
  /// The axis of the indices along which the window is walked; -1 for a single position.
  int64_t walked_along = -1;
};
using Windows = std::vector<Window>;

std::optional<Window> window_of(const std::optional<Positions>& coordinate) {
  if (!coordinate || !provably_le(0, coordinate->offset)) return std::nullopt;
  Window window{coordinate->offset};
  for (int64_t axis = 0; axis < std::ssize(coordinate->steps); ++axis) {
    if (coordinate->steps[axis] == 0) continue;
    if (coordinate->steps[axis] != 1 || window.walked_along >= 0) return std::nullopt;
    window.count = coordinate->dims[axis];
    window.walked_along = axis;
  }
  return window;
}

/// Absent unless the windows are walked along different axes, in order.
std::optional<Windows> windows_of(const Value& tuples) {
  const auto width = tuples.rank() >= 1 ? tuples.dim(-1).constant() : std::nullopt;
  if (!width) return std::nullopt;
  Windows windows;
  int64_t last_axis = -1;
  for (int64_t index = 0; index < *width; ++index) {
    const std::optional<Window> window = window_of(coordinate_of(tuples, index));
    if (!window || (window->walked_along >= 0 && window->walked_along <= last_axis))
      return std::nullopt;
    last_axis = std::max(last_axis, window->walked_along);
    windows.push_back(*window);
  }
  return windows;
}

/// `row * columns + column` into a flattened matrix. A column past the end of its row would make
/// the Gather fail on the last row, so with every row read it is a window too.
std::optional<Windows> windows_in_matrix(const Value& matrix, const Value& indices) {
  const std::optional<Positions> positions = positions_of(indices);
  if (!positions || matrix.rank() != 2 || positions->offset != 0) return std::nullopt;
  Windows windows(2);
  for (int64_t axis = 0; axis < indices.rank(); ++axis) {
    const Dim& step = positions->steps[axis];
    if (step == 0) continue;
    Window& window = windows[step == 1 ? 1 : 0];
    if (windows[1].walked_along >= 0 || window.walked_along >= 0) return std::nullopt;
    if (step != 1 && step != matrix.dim(1)) return std::nullopt;
    window = {0, indices.dim(axis), axis};
  }
  return windows[0].count == matrix.dim(0) ? std::optional(windows) : std::nullopt;
}

/// A Slice would clamp a window that may pass the end, and so hide its size from later rules.
const Value* emit_cut(Patch& patch, const Value* data, int64_t axis, const Window& window) {
  const Dim end = window.start + window.count;
  if (provably_le(end, data->dim(axis)))
    return emit_window(patch, data, axis, window.start, window.count);
  return patch.add("Gather", {data, emit_positions(patch, window.start, end)}, {{"axis", axis}});
}

/// Cuts `data`, and puts each window on its axis of `result`, whose first `grid_rank` axes are
/// those of the indices.
Outcome replace_with_windows(Patch& patch, const Value& result, const Value* data,
                             const Windows& windows, int64_t grid_rank) {
  Dims placed = *result.shape;
  std::fill_n(placed.begin(), grid_rank, 1);
  for (int64_t axis = 0; axis < std::ssize(windows); ++axis) {
    const Window& window = windows[axis];
    data = emit_cut(patch, data, axis, window);
    if (window.walked_along >= 0) placed[window.walked_along] = window.count;
  }
  return patch.replace(&result,
                       emit_expand(patch, emit_regrouped(patch, data, placed), *result.shape));
}

Outcome not_a_grid(const Value& indices) {
  return decline("not-a-grid", "'{}' does not provably count consecutive positions", indices.name);
}

bool has_known_ranks(const Node& node) {
  return node.output()->shape && node.opset() >= kRangeOpset &&
         std::ranges::all_of(node.inputs(), [](const Value* v) { return v && v->shape; });
}

Outcome slice_for_gather_nd(const Node& node, Patch& patch) {
  if (!has_known_ranks(node) || node.int_attr("batch_dims", 0) != 0) return no_match();
  const Value& indices = *node.input(1);
  const std::optional<Windows> windows = windows_of(indices);
  if (!windows) return not_a_grid(indices);
  return replace_with_windows(patch, *node.output(), node.input(0), *windows, indices.rank() - 1);
}

Outcome slice_for_flat_gather(const Node& node, Patch& patch) {
  const Node* flatten = produced_by(node.input(0), Trait::Reshapes);
  if (!flatten || !has_known_ranks(node) || node.input(1)->rank() < 2) return no_match();
  const Value &matrix = *flatten->input(0), &flat = *node.input(0), &indices = *node.input(1);
  if (node.int_attr("axis", 0) != 0 || product(*flat.shape) != flat.dim(0)) return no_match();
  const std::optional<Windows> windows = windows_in_matrix(matrix, indices);
  if (!windows) return not_a_grid(indices);
  return replace_with_windows(patch, *node.output(), &matrix, *windows, indices.rank());
}

Outcome concat_for_scatter(const Node& node, Patch& patch) {
  if (!has_known_ranks(node) || node.string_attr("reduction", "none") != "none") return no_match();
  const Value &data = *node.input(0), &indices = *node.input(1);
  const std::optional<Windows> windows = windows_of(indices);
  if (!windows || std::ssize(*windows) > data.rank()) return not_a_grid(indices);

  Dims written = *data.shape;
  Ints partial_axes;
  for (int64_t axis = 0; axis < std::ssize(*windows); ++axis) {
    written[axis] = (*windows)[axis].count;
    if ((*windows)[axis].start != 0) return decline("not-a-prefix", "the updates start past 0");
    if (written[axis] != data.dim(axis)) partial_axes.push_back(axis);
  }
  if (product(std::span(written).first(windows->size())) * std::ssize(*windows) !=
      product(*indices.shape))
    return decline("not-a-prefix", "'{}' names some positions more than once", indices.name);
  if (partial_axes.size() > 1)
    return decline("not-a-prefix", "the updates may leave out a part of several axes");
  const Value* updates = node.input(2);
  if (!std::ranges::equal(std::span(written).first(windows->size()),
                          std::span(*indices.shape).first(indices.rank() - 1)))
    updates = emit_regrouped(patch, updates, written);
  if (partial_axes.empty()) return patch.replace(node.output(), updates);
  const int64_t axis = partial_axes.front();
  const Value* rest =
      emit_window(patch, &data, axis, written[axis], data.dim(axis) - written[axis]);
  return patch.replace(node.output(), emit_concat(patch, {updates, rest}, axis));
}

}  // namespace

Rules grid_rules() {
  const std::string summary =
      "Cuts one axis at a time where a gather's indices only count positions";
  return {
      {"grid-gather", summary, op("GatherND"), slice_for_gather_nd, kExact},
      {"grid-gather", summary, op("Gather"), slice_for_flat_gather, kExact},
      {"grid-scatter",
       "Turns a ScatterND that overwrites a whole tensor, or the start of one axis, into its "
       "updates or a Concat",
       op("ScatterND"), concat_for_scatter, kExact},
  };
}

}  // namespace onnx_opt
