#pragma once

// Proves that no output depends on the rows of padding in a batch of sequences.
//
// Nothing is proved about a mask's content. Each reader that ignores some positions gives a Demand,
// from which the model works out at run time which positions it does read. A position that no
// Demand names is padding.

#include <optional>
#include <unordered_map>

#include "ir/graph.hpp"

namespace onnx_opt {

/// A score this far below another has no weight, whatever finite scores the two are added to.
inline constexpr double kHidingGap = 1e30;

/// The positions that one node reads.
struct Demand {
  enum class Kind {
    /// Keys whose bias in `mask` is within kHidingGap of the highest of some query.
    BiasedKeys,
    /// Keys that a Where keeps for some query, or hides along with all others.
    SelectedKeys,
    /// Positions at which `mask` is not 0.
    Nonzero,
    /// Positions from `begin` up to `end`.
    Range,
  };
  Kind kind;
  const Value* mask = nullptr;
  /// The axis of `mask` that counts positions.
  int64_t axis = 0;
  /// Whether a boolean `mask` is true at what is not read.
  bool is_inverted = false;
  /// Whether `mask` has a row for each position, and only the rows of kept positions count.
  bool has_kept_queries = false;
  Dim begin;
  Dim end;

  bool operator==(const Demand&) const = default;
};

/// How the keys of a Softmax with the axes [batch, heads, queries, keys] are masked, if that is by
/// a model input, and with numbers low enough to hide one whole.
std::optional<Demand> key_mask_of(const Node& softmax);

/// Which elements of a result can reach an output. Its first axis is the batch.
struct Need {
  /// One bit for each axis along which the positions of padding cannot. With none, all may.
  uint32_t padded_axes = 0;
  /// Those of them from which only Range demands follow, so that few positions are read at all.
  uint32_t sparse_axes = 0;

  bool skips(int64_t axis) const { return (padded_axes >> axis & 1U) != 0; }
  bool is_sparse(int64_t axis) const { return (sparse_axes >> axis & 1U) != 0; }
  void add_axis(int64_t axis, bool sparse) {
    padded_axes |= 1U << axis;
    sparse_axes |= sparse ? 1U << axis : 0;
  }
};

struct PaddingAnalysis {
  /// For each node of the graph.
  std::unordered_map<const Node*, Need> needs;
  /// For the nodes that need less of an operand than their own Need implies.
  std::unordered_map<const Node*, Demand> demands;
};

PaddingAnalysis analyse_padding(const Graph& graph, const Dim& batch, const Dim& length);

/// Whether each row of a result comes from the same row of the operands that have its rank.
bool treats_rows_apart(const Node& node);

}  // namespace onnx_opt
