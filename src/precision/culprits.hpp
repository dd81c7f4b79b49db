#pragma once

// Finds the nodes whose rounding costs most error, by measuring the model without it.

#include <functional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

using NodeRun = std::span<const Node* const>;

/// Independent errors add up in their squares.
inline double gain(double before, double after) { return before * before - after * after; }
/// The share of a gain for which a cheaper remedy is taken.
inline constexpr double kMostOfTheGain = 0.75;

struct Suspects {
  /// In running order.
  NodeRun nodes;
  /// The model's error now, and the one to get down to.
  double error;
  double aim;
  /// Runs the model with these nodes restored.
  std::function<double(NodeRun)> error_without;
};

struct Culprits {
  std::vector<const Node*> nodes;
  /// What is left once they are restored.
  double error = 0;
};

/// For nodes that gain little unless their neighbours are restored too. One run of them, which may
/// not reach the aim.
Culprits culprits_in_a_row(const Suspects& suspects);

/// For layers that are rounded each on its own. Those with most error for their size, and as many
/// of them as reach the aim; all, if fewer do not.
Culprits culprits_anywhere(const Suspects& suspects);

}  // namespace onnx_opt
