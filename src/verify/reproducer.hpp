#pragma once

#include <memory>

#include "verify/checked_rewrite.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// The first step at which `after`, a rewriting of `before`, goes wrong in the trial, with the
/// operands that it had there. If no single step does, the two models whole.
std::shared_ptr<const Reproducer> make_reproducer(Model before, Model after, const Trial& trial,
                                                  const VerifyOptions& options);

}  // namespace onnx_opt
