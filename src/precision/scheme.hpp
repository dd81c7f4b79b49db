#pragma once

#include <unordered_set>
#include <vector>

#include "precision/precision.hpp"

namespace onnx_opt {

/// A node is there as often as it has been restored.
using Nodes = std::unordered_multiset<const Node*>;

struct Lowering {
  Model model;
  /// The original's nodes that have a lower precision than float32, in order.
  std::vector<const Node*> converted;
  /// Those of them that the search should try next.
  std::vector<const Node*> restorable;
  std::vector<KeptNode> kept;
};

/// A way to lower the precision of one model, which the search tries with different exceptions.
class Scheme {
 public:
  virtual ~Scheme() = default;

  /// With the `restored` nodes at a higher precision, besides those that have to be.
  virtual Lowering lower(const Nodes& restored) = 0;
};

/// Whether a value is a float32 constant with at least two long axes.
bool is_weight(const Value& value);

}  // namespace onnx_opt
