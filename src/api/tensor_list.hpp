#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/links.hpp"
#include "report/terminal.hpp"

namespace onnx_opt {

/// A tensor at which a model can be cut.
struct TensorOverview {
  std::string name;
  /// Like "float32[batch,64]", with "?" for what cannot be derived.
  std::string type;
  /// The operator that computes it; "input" for an input.
  std::string op;
  /// What that reads, constants aside.
  std::vector<std::string> sources;
};

/// The inputs and results of the main graph, in running order, whose name, operator or node's name
/// holds `pattern`. Case does not count, and `*` stands for any text. Throws Error.
std::vector<TensorOverview> list_tensors(const std::string& path, std::string_view pattern = "",
                                         Links links = Links::Inside);

std::string tensor_list_text(const std::vector<TensorOverview>& tensors, const TextStyle& style);

}  // namespace onnx_opt
