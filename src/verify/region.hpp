#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/model.hpp"
#include "verify/stand_in.hpp"

namespace onnx_opt {

/// A part of a main graph: all that `outputs` need, back to the values that something stands for.
struct Region {
  std::vector<Port> inputs;
  /// Values that become the input of this name.
  std::unordered_map<const Value*, std::string> fed;
  /// Results that are made from one of their node's operands, in place of running the node.
  std::unordered_map<const Value*, StandIn> replaced;
  std::vector<std::pair<std::string, const Value*>> outputs;
};

/// A model with the versions of `model` and an empty graph.
Model empty_like(const Model& model);

/// The region as a model of its own, which shares the weights.
Model extract_region(const Model& model, const Region& region);

/// The nodes that compute some results, and the values at which they begin.
struct Cone {
  std::vector<const Node*> nodes;
  std::vector<const Value*> boundary;
};

/// Goes back from `results`, past them in any case, as far as inputs and values that `stops_at`
/// accepts.
Cone cone_of(const std::vector<const Value*>& results,
             const std::function<bool(const Value&)>& stops_at);

/// The region that takes exactly `feeds`, which are named after the cone's boundary. It has no
/// outputs yet.
Region region_fed_by(const Cone& cone, const NamedTensors& feeds);

/// A port for exactly this tensor's type and shape.
Port port_for(std::string name, const Tensor& tensor);

}  // namespace onnx_opt
