#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {

/// One tensor that a model took in or computed.
struct ResultSummary {
  std::string name;
  /// The producer's full_op(), or "input".
  std::string op;
  DType dtype = DType::Undefined;
  Ints dims;
  /// Four letters that stand for the content, whatever its layout.
  std::string fingerprint;
  bool is_output = false;
};

enum class DiffMark : char { Same = '=', Close = '~', Different = '!', OnlyA = '-', OnlyB = '+' };

/// How the elements of one result are arranged in the other.
enum class Arrangement { Same, Reshaped, Transposed };

struct DiffLine {
  DiffMark mark = DiffMark::Same;
  std::optional<ResultSummary> a;
  std::optional<ResultSummary> b;
  Arrangement arrangement = Arrangement::Same;
  /// Meaningful when the line has both sides.
  Comparison comparison;
};

struct DiffResult {
  /// What the views call the models, such as their paths; for the caller to fill in.
  std::string name_a;
  std::string name_b;
  /// Whether the outputs agreed on every trial.
  bool equivalent = false;
  Verification verification;
  /// The trial that `lines` show: the first that failed, or else the first.
  std::string sizes;
  std::vector<DiffLine> lines;
  /// The index of the line at which the models part ways. Absent when they are equivalent.
  std::optional<size_t> first_divergence;
};

/// Runs any two models of the same function and aligns their results. Throws Error if their inputs
/// cannot be paired or `a` cannot run. Operators that the executor lacks are left out, which makes
/// the status Partial, if both models have them; otherwise it throws Unsupported.
DiffResult diff_models(const Model& a, const Model& b, const VerifyOptions& options = {});

}  // namespace onnx_opt
