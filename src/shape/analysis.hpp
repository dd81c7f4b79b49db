#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// Proves each value's dtype, shape and, for small integer tensors, elements, from the graph's
/// inputs alone. It lives as long as the model is being rewritten and remembers what it learned.
class ShapeAnalysis {
 public:
  explicit ShapeAnalysis(Model& model);
  ~ShapeAnalysis();

  /// Analyses the whole model, subgraphs included, until nothing more is learned.
  void run();
  /// Derives one node's results from its inputs and says whether they changed. The node need not
  /// be attached. It learns no equality, never throws, and gives the same symbols when repeated.
  bool infer(Node& node);

  /// Takes every factor of `size` to be at least 1 from now on, and reports that with `reason`.
  void assume_positive(const Dim& size, const std::string& reason);
  /// What was taken for granted, as sentences for the report.
  std::vector<std::string> assumptions() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace onnx_opt
