#pragma once

#include "api/optimize.hpp"
#include "os/output_batch.hpp"

namespace onnx_opt {

/// optimize(), but what it writes waits in `batch`, if there is one.
OptimizeResult optimize_in_batch(const std::string& input, const std::string& output,
                                 const OptimizeOptions& options, OutputBatch* batch);

}  // namespace onnx_opt
