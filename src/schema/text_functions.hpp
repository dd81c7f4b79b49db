#pragma once

// Functions in ONNX's text syntax, and what it takes to compare and copy their nodes.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// The operator of a Constant node whose value is an attribute of its function.
inline constexpr std::string_view kBoundConstant = "BoundConstant";

struct TextFunction {
  std::string name;
  /// Where it starts, as "FILE:LINE:COLUMN".
  std::string place;
  /// Its inputs have no types.
  Model body;
};

/// Throws Error, with `file` and the line and column.
std::vector<TextFunction> parse_functions(const std::string& source, const std::string& file);

/// "a" for an attribute that was written as `@a`.
std::optional<std::string> reference_in(const Attribute& attribute);
/// The node's attributes, and the defaults of those that it leaves out.
Attributes effective_attributes(const Node& node);
/// Why the standard does not allow this node at its opset and on its inputs' types, if it does not.
std::optional<std::string> standard_objection(const Node& node);

}  // namespace onnx_opt
