#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.hpp"
#include "report/optimize_result.hpp"

namespace onnx_opt {

/// A condition without which the output is not written.
struct Requirement {
  enum class Kind { Verified, Attention, Exactly, AtLeast, AtMost };

  std::string spelling;
  Kind kind = Kind::Verified;
  /// For the kinds that count. Without a domain, it stands for the operator in every domain.
  std::string op;
  int64_t count = 0;
};

/// Reads "verified", "attention", "OP=N", "OP>=N" or "OP<=N". Throws Error.
Requirement parse_requirement(std::string_view source);

/// Throws Error if an operator is neither known nor in `model`: a misspelt `Sofmax=0` would hold
/// for ever.
void check_operator_names(std::span<const Requirement> requirements, const Model& model);

std::vector<RequirementResult> evaluate_requirements(std::span<const Requirement> requirements,
                                                     const OptimizeResult& result,
                                                     const Model& output);

}  // namespace onnx_opt
