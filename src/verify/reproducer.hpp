#pragma once

#include <memory>

#include "verify/checked_rewrite.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {

/// The first step at which `after`, a rewriting of `before`, goes wrong in the trial, with the
/// operands that it had there. If no single step does, the two models whole. So it is for a
/// model that gives no `result` in a runtime, which cannot say where it stopped.
std::shared_ptr<const Reproducer> make_reproducer(Model before, Model after, const Trial& trial,
                                                  const TrialResult& result,
                                                  const VerifyOptions& options);

}  // namespace onnx_opt
