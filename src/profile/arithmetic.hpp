#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// How much arithmetic a run at everyday sizes does, told from shapes alone.
struct Arithmetic {
  /// See sizes_text().
  std::string sizes;
  /// Of each model. An If counts as the branch that it takes, or else as its costlier one.
  std::vector<double> multiply_adds;
};

/// The models have the same inputs, and the sizes are found on the first. Absent if a count depends
/// on the content of a tensor, or on an operator of unknown shape.
std::optional<Arithmetic> count_arithmetic(std::span<const Model* const> models);

}  // namespace onnx_opt
