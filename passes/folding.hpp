#pragma once

#include <functional>

#include "rewrite/rule.hpp"

namespace onnx_opt {

/// May move a computed constant to disk.
using ConstantStore = std::function<Tensor(Tensor)>;

/// Computes nodes that depend on constants alone. `store` may be empty.
Rule fold_constants(int64_t max_growth_bytes, ConstantStore store);

}  // namespace onnx_opt
