#pragma once

// What a run will be like, told from shapes, so that it is the same for every runner.

#include <functional>
#include <optional>

#include "ir/model.hpp"

namespace onnx_opt {

/// What a node costs however small its tensors are, in the unit of estimate_work().
inline constexpr double kWorkPerNode = 200;

/// Work is counted in elements and not in seconds, so that every machine checks the same.
inline constexpr double kCheapWork = 3e6;
inline constexpr double kCostlyWork = 2e7;
/// What a run at the sizes past a threshold may cost.
inline constexpr double kThresholdWork = 6e7;

/// About how many elements a run reads from weights and writes. `model` has its shapes.
double estimate_work(const Model& model,
                     const std::function<std::optional<int64_t>(const Dim&)>& size_of);

/// The float type of most of the elements that `model`, which has its shapes, computes.
DType working_precision(const Model& model);

/// How many trips the model's loops can make in a few seconds.
int64_t affordable_loop_trips(const Model& model);

}  // namespace onnx_opt
