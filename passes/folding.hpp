#pragma once

#include <functional>

#include "rewrite/rule.hpp"

namespace onnx_opt {

/// Computes nodes whose inputs are all constant. `store`, if set, may move a result to disk.
Rule fold_constants(std::function<Tensor(Tensor)> store);

}  // namespace onnx_opt
