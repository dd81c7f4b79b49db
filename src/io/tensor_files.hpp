#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.hpp"

namespace onnx_opt {

/// Reads an .npz file, stored or compressed; a folder of `stem`_0.pb, `stem`_1.pb and so on, as in
/// ONNX's test data; or a single .npy or .pb file. A tensor that the file leaves unnamed has an
/// empty name, and is meant for the input at its position. Throws Error on bad input.
NamedTensors read_tensors(const std::string& path, std::string_view stem = "input");

/// Writes an .npz file if `path` ends so, and otherwise a folder of `stem`_N.pb, which is created
/// if need be. Each file is replaced atomically.
void write_tensors(const std::string& path, const NamedTensors& tensors,
                   std::string_view stem = "output");

}  // namespace onnx_opt
