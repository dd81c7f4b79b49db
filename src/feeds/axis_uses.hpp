#pragma once

#include <optional>
#include <vector>

#include "shape/analysis.hpp"

namespace onnx_opt {

/// `excess == 0` if `is_exact`, otherwise `excess >= 0`.
struct SizeCondition {
  Dim excess;
  bool is_exact = true;
  /// False inside an If or a Loop, which may not run.
  bool is_unconditional = true;
  /// Inside the outermost If, which branch. The two may contradict each other.
  std::optional<bool> is_in_else;
};

/// What the operators of a model ask of its dynamic axes, and what they use them for.
struct AxisUses {
  /// Distinct, in running order. Some ask for more than validity, so that no operator is trivial.
  std::vector<SizeCondition> constraints;

  struct Cache {
    /// The size of an input to which the graph appends, and that of the result.
    Dim past;
    Dim total;
  };
  std::vector<Cache> caches;
  /// The sizes along which convolutions slide.
  Dims spatial;
};

/// `shapes` has been run on `model`.
AxisUses gather_axis_uses(const Model& model, const ShapeAnalysis& shapes);

}  // namespace onnx_opt
