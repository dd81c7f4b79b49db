#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "precision/float16/fills.hpp"
#include "precision/ranges.hpp"
#include "precision/scheme.hpp"
#include "schema/element_types.hpp"

namespace onnx_opt {

/// Which of a model's float32 values and nodes become float16.
struct Plan {
  /// The values that are computed, stored or fed as float16.
  std::unordered_set<const Value*> halves;
  /// For a node, which of its inputs it takes as float16; for a graph, which outputs it gives so.
  std::unordered_map<const Node*, std::vector<bool>> reads;
  std::unordered_map<const Graph*, std::vector<bool>> returns;
  /// The values that may hold a fill, and so are clamped on their way to float16.
  std::unordered_set<const Value*> masks;
  /// The nodes that compute in float16, in order.
  std::vector<const Node*> converted;
  std::vector<KeptNode> kept;
};

/// Makes plans for a model whose shapes have been analysed. Only the network's activations are
/// converted: what follows from float inputs and weights. Positions, sizes and masks that come from
/// integers stay float32 until they meet those, since longer inputs would take them out of range.
class Planner {
 public:
  /// `model` must outlive this and its plans. `seen` is what the samples made of it.
  Planner(Model& model, Ranges seen, const Target& target, bool convert_io);

  /// With these nodes in float32, besides those that have to be.
  Plan plan(const Nodes& restored) const;

 private:
  class Pass;

  Model& model_;
  Ranges ranges_;
  FillUses fills_;
  Nodes quantized_;
  bool convert_io_;
  /// Of the nodes that the target runs in float16.
  std::unordered_map<const Node*, Float16Form> forms_;
};

}  // namespace onnx_opt
