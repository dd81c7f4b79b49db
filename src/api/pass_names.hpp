#pragma once

#include <span>
#include <string>

#include "report/terminal.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

/// Of the built-in passes and their rules.
std::vector<std::string> pass_and_rule_names();

/// Throws Error, offering the nearest name, if one of `names` is neither a pass nor a rule.
void check_pass_names(std::span<const std::string> names, const Rules& extra_rules,
                      const Rules& file_rules);

/// Each pass in running order on a line of its own, followed by its rules, indented.
std::string pass_list_text(const TextStyle& style);

}  // namespace onnx_opt
