#pragma once

#include "rewrite/rule.hpp"

namespace onnx_opt {

Rule merge_layout();
Rule merge_reshapes();
Rule merge_transposes();
Rule drop_reshapes_around();
Rule unflatten_linear();
Rule unflatten_batch();

}  // namespace onnx_opt
