#pragma once

#include <string>

#include "api/optimize.hpp"
#include "report/folder_result.hpp"

namespace onnx_opt {

/// Does what optimize() does to every .onnx file in the folder `input`, at any depth, and copies
/// the other files. `output` may be `input`, and stays as it was unless every model succeeds. A
/// shape, a dim or a file of feeds applies to the models that it fits, of which there must be one.
FolderResult optimize_folder(const std::string& input, const std::string& output,
                             const OptimizeOptions& options = {});

}  // namespace onnx_opt
