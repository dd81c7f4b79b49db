#pragma once

// The views behind render_report().

#include <string>

#include "report/optimize_result.hpp"

namespace onnx_opt {

std::string json_report(const OptimizeResult& result);
std::string json_report(const DiffResult& result);
std::string markdown_report(const OptimizeResult& result);
std::string markdown_report(const DiffResult& result);
std::string html_report(const OptimizeResult& result);
std::string html_report(const DiffResult& result);

}  // namespace onnx_opt
