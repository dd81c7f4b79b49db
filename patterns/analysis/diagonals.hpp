#pragma once

#include <optional>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// A tensor whose element in row i and column j of its last two axes depends on j - i alone, as in
/// causal and sliding-window masks. It is `values[k]`, where k counts the edges that j - i exceeds.
struct Diagonals {
  /// Ascending.
  Dims edges;
  /// One more than there are edges; neighbours differ.
  std::vector<double> values;

  std::optional<double> only_value() const {
    return edges.empty() ? std::optional(values.front()) : std::nullopt;
  }
};

/// Proves the form of `value` from the nodes that compute it, however they spell it.
std::optional<Diagonals> diagonals_of(const Value& value);

/// Adds `more` to the ascending `edges`, and says whether their order could be proved.
bool merge_edges(Dims& edges, const Dims& more);

}  // namespace onnx_opt
