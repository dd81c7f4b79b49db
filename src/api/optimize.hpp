#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/edits.hpp"
#include "api/feeds.hpp"
#include "api/growth_limit.hpp"
#include "api/requirements.hpp"
#include "io/links.hpp"
#include "report/optimize_result.hpp"
#include "rewrite/rule.hpp"
#include "runner/runtime.hpp"

namespace onnx_opt {

struct OptimizeOptions {
  Target target = Target::OnnxRuntime;
  /// The version of the standard domain to convert to first. The output keeps it.
  std::optional<int64_t> opset;
  /// Its shapes and dims are fixed in the output, and its files join the verification.
  FeedOptions feeds;
  /// Names of passes or rules. An empty `only` selects all.
  std::vector<std::string> only;
  std::vector<std::string> skip;
  /// The caller's own rules, which run as the pass "custom" and are verified like the others.
  Rules extra_rules;
  GrowthLimit max_growth;
  /// External data is also used when the input has it, or when the output would pass 2 GiB.
  bool external_data = false;

  bool verify = true;
  /// When absent, each follows the types that the graph computes in.
  std::optional<double> rtol;
  std::optional<double> atol;
  /// 0 means one for each core.
  int threads = 0;
  std::vector<Requirement> requirements;

  /// Files to describe the run in, each .json, .md or .html.
  std::vector<std::string> reports;
  /// Where to save small models that show the fault of each rewrite that is rolled back.
  std::string reproducer_folder;
  /// Told what is being done. May be empty.
  std::function<void(std::string_view)> progress;
  /// Where a symbolic link to external data may lead.
  Links links = Links::Inside;
  /// Where to run the models; by default, in the built-in executor.
  RuntimeOptions runtime;
  /// Made before anything else, after the shapes are fixed.
  EditOptions edits;
  /// Names of the target's preferences to turn on, and to turn off.
  std::vector<std::string> prefer;
  std::vector<std::string> avoid;
  /// Whether to time the alternatives in the runtime, and keep the fastest.
  bool tune = false;
  /// Files of rules in ONNX's text syntax, which run as the pass "rules".
  std::vector<std::string> rule_files;
  /// Applied after the exact rewrites, with `feeds` as the samples.
  PrecisionOptions precision;
};

/// Optimizes the model at `input`, verifies the result, and writes it to `output` unless a check
/// fails: then the result is not `written`, and its `error` says why. Throws Error on bad options
/// or input. In both cases `output` stays as it was, and the reports are still written.
OptimizeResult optimize(const std::string& input, const std::string& output,
                        const OptimizeOptions& options = {});

/// From NAME or NAME:RELEASE, as --target spells it. Throws Error.
Target parse_target(std::string_view spelling);

}  // namespace onnx_opt
