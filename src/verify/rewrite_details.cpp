#include <algorithm>
#include <unordered_map>

#include "verify/alignment.hpp"
#include "verify/checked_rewrite.hpp"
#include "verify/region.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

using NamedValues = std::unordered_map<std::string_view, const Value*>;

struct MeasuredRun {
  Recording recording;
  NamedValues own;

  /// The time it took to get from the results that both models have to the one of this name.
  double seconds_up_to(std::string_view name, const MeasuredRun& other) const {
    double seconds = 0;
    const auto is_shared = [&](const Value& value) { return other.own.contains(value.name); };
    for (const Node* node : cone_of(*own.at(name), is_shared).nodes) {
      for (const Value* result : node->outputs()) {
        if (const auto index = recording.find(result)) seconds += recording.results[*index].seconds;
      }
    }
    return seconds;
  }
};

/// Returns whether the rewrite's result is still there to be measured.
bool measure(FusionSample& sample, const AppliedRewrite& rewrite, const MeasuredRun& before,
             const MeasuredRun& after, const Alignment& alignment) {
  for (const std::string& name : rewrite.results) {
    if (!before.own.contains(name) || !after.own.contains(name)) continue;
    const auto index = before.recording.find(before.own.at(name));
    const Alignment::Pair* pair = index ? alignment.pair_of(alignment.a, *index) : nullptr;
    if (!pair) continue;
    sample.rewrite = rewrite;
    sample.relative_error = pair->comparison.relative_error;
    sample.seconds_before = before.seconds_up_to(name, after);
    sample.seconds_after = after.seconds_up_to(name, before);
    return true;
  }
  return false;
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
  const MeasuredRun before{record_run(original, trial.feeds, options), values_by_name(original)};
  const MeasuredRun after{record_run(actual, trial.feeds, options), values_by_name(actual)};
  const Alignment alignment = align(before.recording, after.recording,
                                    {.precision = trial.precision, .trusts_names = true}, options);
  details.sizes = trial.sizes;
  details.side_by_side = side_by_side(alignment);
  for (FusionSample& sample : details.fusions) {
    for (const AppliedRewrite& rewrite : journal.applied) {
      if (rewrite.kind == sample.rewrite.kind &&
          measure(sample, rewrite, before, after, alignment)) {
        break;
      }
    }
  }
  return details;
}

}  // namespace onnx_opt
