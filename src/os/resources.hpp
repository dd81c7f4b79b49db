#pragma once

namespace onnx_opt {

/// Fits the allocator to large graphs and weights. For programs to call once.
void tune_allocator();

}  // namespace onnx_opt
