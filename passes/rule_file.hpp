#pragma once

#include <string>

#include "ir/model.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

/// What rules files hold: pairs of functions, NAME_from and NAME_to.
struct FileRules {
  Rules rules;
  /// For each rule whose result is one custom operator, the way back to its `_from`.
  Rules definitions;

  /// Throws Error, with `file` and the line and column.
  void add(const std::string& source, const std::string& file);
  /// Spells out the custom operators that have a definition, so that the model can be checked.
  void expand_custom_operators(Model& model) const;
};

}  // namespace onnx_opt
