#pragma once

// Applies --input-shape and --dim to what a model declares of its inputs.

#include <span>
#include <string>
#include <vector>

#include "api/shape_options.hpp"
#include "ir/model.hpp"

namespace onnx_opt {

/// "[batch,3,?,?]"
std::string axes_text(std::span<const DeclaredAxis> axes);

/// The names of the inputs' dynamic axes, each once.
std::vector<std::string> axis_names(const Model& model);

/// Throws Error if a size is for none of `known`, offering the nearest, or if two contradict.
void check_axis_sizes(std::span<const AxisSize> sizes, std::span<const std::string> known);

/// Declares the shapes, and returns a warning for each fixed size that was overwritten. Throws
/// Error if one names no input or does not fit it.
std::vector<std::string> fix_input_shapes(Model& model, std::span<const InputShape> shapes);

/// Gives every input axis with one of the names its size.
void fix_axes(Model& model, std::span<const AxisSize> sizes);

}  // namespace onnx_opt
