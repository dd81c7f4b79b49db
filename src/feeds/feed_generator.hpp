#pragma once

#include <vector>

#include "feeds/input_values.hpp"
#include "feeds/size_solver.hpp"

namespace onnx_opt {

/// Makes feeds for a model from what its graph says about them. Only a run proves them valid.
class FeedGenerator {
 public:
  /// An input whose rank the model does not declare is given `assumed_rank`.
  FeedGenerator(const Model& model, const InputOptions& options, int64_t assumed_rank);

  /// A copy of the model, with its shapes.
  const Model& model() const { return model_; }
  const SizeSolver& solver() const { return solver_; }
  /// Whether a flag or a count may send the graph down another path.
  bool has_switches() const;
  /// Whether a mask is of a type that can hold more than 0 and 1.
  bool has_numeric_mask() const;
  /// How many elements the feeds would have.
  double size(const Binding& binding) const;
  /// See estimate_work().
  double work(const Binding& binding) const;
  NamedTensors generate(const Binding& binding, const ValueStyle& style) const;
  /// `input` is one of model()'s.
  Ints dims_of(const Port& input, const Binding& binding) const;

 private:
  Model model_;
  ShapeAnalysis shapes_;
  uint64_t seed_;
  std::vector<InputRole> roles_;
  SizeSolver solver_;
};

/// A copy of `model` whose values have their shapes.
Model with_shapes(const Model& model);

}  // namespace onnx_opt
