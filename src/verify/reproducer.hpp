#pragma once

#include <memory>

#include "verify/checked_rewrite.hpp"

namespace onnx_opt {

/// The first step at which `after`, a rewriting of `before`, goes wrong on `feeds`, with the
/// operands that it had there. Null if no single step does.
std::shared_ptr<const Reproducer> make_reproducer(const Model& before, const Model& after,
                                                  const NamedTensors& feeds,
                                                  const VerifyOptions& options);

}  // namespace onnx_opt
