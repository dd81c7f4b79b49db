#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "verify/trials.hpp"

namespace onnx_opt {

/// Runs the model with the axes that had `size` doubled, and returns what went wrong, or nothing.
using Attempt = std::function<std::string(const NamedTensors& feeds, int64_t size)>;

/// The dynamic axes that have one size in all `trials`, and at twice that size make `model` fail.
std::vector<PinnedAxis> find_pinned_axes(const Model& model, std::span<const Trial> trials,
                                         const InputOptions& options, const Attempt& attempt);

}  // namespace onnx_opt
