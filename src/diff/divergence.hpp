#pragma once

#include <span>

#include "diff/alignment.hpp"

namespace onnx_opt {

/// The result of the second model from which those in `wrong` go wrong: the earliest that differs
/// and leads to them, or the changed operator whose small error grew into that difference.
size_t find_divergence(const Alignment& alignment, std::span<const size_t> wrong);

}  // namespace onnx_opt
