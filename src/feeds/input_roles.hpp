#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// What an input is for, judged by the operators that its values reach and never by its name.
struct InputRole {
  /// When an input is put to several uses, the later kind wins.
  enum class Kind {
    /// Plain numbers.
    Data,
    /// Is added to attention scores.
    AdditiveMask,
    /// Holds 0 and 1.
    KeepMask,
    /// Decides how often something happens or how large it is: a trip count, a k, a size.
    Count,
    /// The target of a Reshape.
    ShapeTarget,
    /// Says how much of an axis is valid: from 1 to the smallest of `limits`.
    Length,
    /// Goes into a sine or a cosine: position ids and time steps.
    Position,
    /// Selects from a table: from 0 to below the smallest of `limits`.
    Index,
    /// Must be the smallest of `limits` itself.
    Exact,
  };
  Kind kind = Kind::Data;
  Dims limits;
  /// The numbers that the graph looks for in it, such as the id of the padding token.
  std::vector<double> special_values;
  /// The largest number that its elements are held against, as positions are for a long context.
  double bound = 0;

  bool is_mask() const { return kind == Kind::AdditiveMask || kind == Kind::KeepMask; }
};

/// Needs shape analysis. Looks at a bounded number of nodes.
InputRole role_of(const Value& input);

}  // namespace onnx_opt
