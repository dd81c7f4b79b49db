#pragma once

#include "base/error.hpp"

namespace onnx_opt {

/// A node of the user's model has an operand or attribute that its operator does not accept. The
/// node may never run, so rules leave it alone; any other Error in a rule is a bug and ends the
/// run.
class InvalidOperand : public Error {
 public:
  using Error::Error;
};

}  // namespace onnx_opt
