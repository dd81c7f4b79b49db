#pragma once

namespace onnx_opt {

/// The cores that this process may run on; at least 1.
int available_cores();

}  // namespace onnx_opt
