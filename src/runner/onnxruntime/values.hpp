#pragma once

// Between tensors and the runtime's values. Sequences, maps and optionals go in and come out as
// parts, named as the executor's Session names them.

#include <span>
#include <string>
#include <vector>

#include "ir/tensor.hpp"
#include "runner/onnxruntime/c_api.hpp"

namespace onnx_opt::ort {

/// Null if `feeds` have nothing for the input.
Owned<Value> input_value(const Api& api, const std::string& input, const NamedTensors& feeds);

NamedTensors output_tensors(const Api& api, std::span<const std::string> names,
                            std::span<const Owned<Value>> values);

/// Views for the C interface.
std::vector<const char*> c_strings(std::span<const std::string> strings);

}  // namespace onnx_opt::ort
