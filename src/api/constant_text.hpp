#pragma once

#include <string>

#include "ir/graph.hpp"

namespace onnx_opt {

/// The value of --set in the type and shape of `input`: a number, which fills it, a list with or
/// without brackets, or a .npy or .pb file. Throws Error if it does not fit.
Tensor parse_constant(const std::string& source, const Port& input);

}  // namespace onnx_opt
