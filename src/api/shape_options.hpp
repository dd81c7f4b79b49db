#pragma once

// The text of --input-shape and --dim, in the spellings of the tools that people come from.

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

struct InputShape {
  /// Empty for a model's only input.
  std::string input;
  /// An axis without a size stays dynamic.
  std::vector<DeclaredAxis> axes;
  /// Whether a size may replace another that the model has fixed.
  bool overwrite = false;

  bool operator==(const InputShape&) const = default;
};

/// The name of a dynamic axis, and its size.
using AxisSize = std::pair<std::string, int64_t>;

/// Reads `x:1,3,224`, `x:[1,3,224]`, `x:1x3x224`, `x=(1, 3, 224)`, `x[1,3,224]` or a bare
/// `1,3,224`, and several of them apart by commas, semicolons or spaces. A name may hold colons,
/// and anything at all if it is quoted. An axis is a size, a name, `?` or -1. Throws Error.
std::vector<InputShape> parse_input_shapes(std::string_view source);

/// Reads `batch=1` or `batch:1`, or several apart by commas, semicolons or spaces. Throws Error.
std::vector<AxisSize> parse_axis_sizes(std::string_view source);

}  // namespace onnx_opt
