#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace onnx_opt {

/// How to make, from an operand of a node that cannot run, something that the readers of one
/// of its results accept. Any content is fair, since no rewrite can have assumed anything about it.
struct StandIn {
  struct Axis {
    /// A negative one counts from the end.
    int64_t index = 0;
    int64_t size = 0;
  };
  /// The index of the node's first input that is no weight.
  size_t operand = 0;
  /// Whether each element becomes a vector, as ids do in an embedding.
  bool adds_axis = false;
  /// Undefined keeps the operand's type.
  DType dtype = DType::Undefined;
  /// An axis that is cut or repeated to the size that the readers want.
  std::optional<Axis> axis;
};

/// Needs shape analysis.
StandIn stand_in_for(const Value& result);

/// Adds the nodes that make the stand-in called `name` to the operand's graph.
Value* add_stand_in(const StandIn& stand_in, Value* operand, const std::string& name);

}  // namespace onnx_opt
