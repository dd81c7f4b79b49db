#pragma once

#include <cstdint>

namespace onnx_opt {

/// Fits the allocator to large graphs and weights. For programs to call once.
void tune_allocator();

/// The most memory that this process has had at once.
int64_t peak_resident_bytes();

}  // namespace onnx_opt
