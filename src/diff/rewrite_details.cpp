#include "diff/rewrite_details.hpp"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "diff/alignment.hpp"
#include "verify/draws.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

/// The lines that have both sides, by the name of the rewritten model's result.
using SharedLines = std::unordered_map<std::string_view, const DiffLine*>;

bool is_measured(const FusionSample& sample) { return !sample.results.empty(); }

std::vector<DiffLine> compare_results(const Model& original, const Model& rewritten,
                                      const Trial& trial, const VerifyOptions& options) {
  const Model first = with_branches_inlined(original, trial.feeds, options, "before");
  const Model second = with_branches_inlined(rewritten, trial.feeds, options, "after");
  const Recording before = record_run(first, trial.feeds, options);
  const Recording after = record_run(second, trial.feeds, options);
  return side_by_side(
      align(before, after, {.precision = trial.precision, .trusts_names = true}, options));
}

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
  return is_measured(sample);
}

/// Lets the first rewrite of each kind that can be measured stand for that kind.
void find_errors(const Journal& journal, std::span<const DiffLine> side_by_side,
                 std::span<FusionSample> fusions) {
  SharedLines lines;
  for (const DiffLine& line : side_by_side) {
    if (line.a && line.b) lines[line.b->name] = &line;
  }
  for (FusionSample& sample : fusions) {
    if (is_measured(sample)) continue;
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
  const std::optional<Model> redrawn = with_same_draws(original, rewritten);
  const Trials trials = run_first_trials(original, options);
  for (const Trial& trial : trials.trials) {
    report_progress(options, "measuring each result for the report");
    std::vector<DiffLine> lines =
        compare_results(original, redrawn ? *redrawn : rewritten, trial, options);
    find_errors(journal, lines, details.fusions);
    if (details.sizes.empty()) {
      details.sizes = trial.sizes;
      details.side_by_side = std::move(lines);
    }
    if (std::ranges::all_of(details.fusions, is_measured)) break;
  }
  return details;
}

}  // namespace onnx_opt
