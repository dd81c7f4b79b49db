#pragma once

#include "verify/trials.hpp"

namespace onnx_opt {

/// Whether `actual` may be wrong although its outputs agreed with those of `expected` on `trial`,
/// so that its steps are worth checking too.
bool outputs_can_hide_faults(const Model& expected, const Model& actual, const Trial& trial,
                             const TrialResult& result);

}  // namespace onnx_opt
