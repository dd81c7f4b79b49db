#include "diff/rewrite_details.hpp"

#include <algorithm>
#include <unordered_map>

#include "diff/alignment.hpp"
#include "verify/draws.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

/// The lines that have both sides, by the name of the rewritten model's result.
using SharedLines = std::unordered_map<std::string_view, const DiffLine*>;

/// Returns whether any result of the rewrite is still there to be measured.
bool adopt(FusionSample& sample, const AppliedRewrite& rewrite, const SharedLines& lines) {
  for (const std::string& name : rewrite.results) {
    const auto found = lines.find(name);
    if (found == lines.end()) continue;
    const DiffLine& line = *found->second;
    sample.rewrite = rewrite;
    sample.results.emplace_back(line.a->name, name);
    sample.relative_error =
        std::max(sample.relative_error.value_or(0), line.comparison.relative_error);
  }
  return !sample.results.empty();
}

/// Lets the first rewrite of each kind that can be measured stand for that kind.
void find_errors(const Journal& journal, RewriteDetails& details) {
  SharedLines lines;
  for (const DiffLine& line : details.side_by_side) {
    if (line.a && line.b) lines[line.b->name] = &line;
  }
  for (FusionSample& sample : details.fusions) {
    for (const AppliedRewrite& rewrite : journal.applied) {
      if (rewrite.kind == sample.rewrite.kind && adopt(sample, rewrite, lines)) break;
    }
  }
}

std::vector<FusionSample> first_of_each_fusion(const Journal& journal) {
  std::vector<FusionSample> samples;
  for (const AppliedRewrite& rewrite : journal.applied) {
    if (!rewrite.is_fusion) continue;
    const auto sample = std::ranges::find_if(
        samples, [&](const FusionSample& other) { return other.rewrite.kind == rewrite.kind; });
    ++(sample == samples.end() ? samples.emplace_back(FusionSample{rewrite}) : *sample).count;
  }
  return samples;
}

}  // namespace

RewriteDetails measure_rewrites(const Model& original, const Model& rewritten,
                                const Journal& journal, const VerifyOptions& options) {
  RewriteDetails details{.fusions = first_of_each_fusion(journal)};
  const Trials trials = run_first_trial(original, options);
  if (trials.trials.empty()) return details;
  const Trial& trial = trials.trials.front();
  report_progress(options, "measuring each result for the report");
  const std::optional<Model> redrawn = with_same_draws(original, rewritten);
  const Model& actual = redrawn ? *redrawn : rewritten;
  const Recording before = record_run(original, trial.feeds, options);
  const Recording after = record_run(actual, trial.feeds, options);
  details.sizes = trial.sizes;
  details.side_by_side = side_by_side(
      align(before, after, {.precision = trial.precision, .trusts_names = true}, options));
  find_errors(journal, details);
  return details;
}

}  // namespace onnx_opt
