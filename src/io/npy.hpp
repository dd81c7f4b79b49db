#pragma once

#include <string>

#include "ir/tensor.hpp"
#include "os/descriptor.hpp"

namespace onnx_opt {

/// Reads the content of a NumPy .npy file, in either byte order and either axis order.
Tensor parse_npy(Bytes file);

/// The content of a .npy file. Types that NumPy lacks are widened to float32 or int8.
std::string to_npy(const Tensor& tensor);

}  // namespace onnx_opt
