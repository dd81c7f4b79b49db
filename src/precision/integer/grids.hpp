#pragma once

// Static quantization of a convolutional network's activations.

#include <unordered_map>

#include "precision/ranges.hpp"
#include "precision/scheme.hpp"

namespace onnx_opt {

/// value = (code - zero) * scale, for uint8 codes.
struct ActivationGrid {
  float scale;
  int zero;
};
ActivationGrid grid_over(const Range& range);

/// Runtimes take a node for an integer kernel if all its operands come from DequantizeLinear and
/// its result, after any Relu or Clip, goes to QuantizeLinear. This says where those pairs go.
class Grids {
 public:
  /// Around `convolutions`, and around the sums, joins and pools that lie between them.
  Grids(const Model& model, const Nodes& convolutions, const Ranges& ranges);

  /// Whether the samples have reached the node, as they must have for it to be quantized.
  static bool can_calibrate(const Node& convolution, const Ranges& ranges);

  const ActivationGrid& of(const Value& value) const { return grids_.at(&value); }
  /// Gives each reader in `copy` a pair of its own. `copy` is that of `node`.
  void insert_pairs(const Node& node, Node& copy);

 private:
  std::unordered_map<const Value*, ActivationGrid> grids_;
  Nodes integer_nodes_;
  /// The results of those, which exist only as codes.
  std::unordered_set<const Value*> results_;
  std::unordered_map<const Value*, Value*> codes_;
};

}  // namespace onnx_opt
