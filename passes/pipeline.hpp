#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.hpp"
#include "rewrite/journal.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

inline constexpr std::string_view kFileRulesPass = "rules";

struct PipelineOptions {
  Target target = Target::OnnxRuntime;
  /// Names of passes or rules; see list_passes(). An empty `only` selects all.
  std::vector<std::string> only;
  std::vector<std::string> skip;
  /// By how many bytes the model's constants may grow.
  int64_t max_growth_bytes = 16384;
  /// False when the user chose the opset.
  bool may_raise_opset = true;
  /// Applied to each constant that folding computes, so that large ones can be moved to disk.
  std::function<Tensor(Tensor)> store_constant;
  /// The caller's own rules, which run as the pass "custom".
  Rules extra_rules;
  /// Those of rules files, which see the graph first. Error is thrown if they never settle.
  Rules file_rules;
};

/// Rewrites `model` until no pass changes it. Afterwards its names are settled and its values carry
/// their proven shapes.
Journal run_pipeline(Model& model, const PipelineOptions& options,
                     const RewriteControl& control = {});

/// The selected rules that fuse or regroup, in order. Those that only clean up are left out.
std::vector<std::string> optional_rules(const PipelineOptions& options);

struct RuleDescription {
  std::string name;
  std::string summary;
};

struct PassDescription {
  std::string name;
  std::string summary;
  std::vector<RuleDescription> rules;
};

/// The passes, in the order in which they run.
std::vector<PassDescription> list_passes();

}  // namespace onnx_opt
