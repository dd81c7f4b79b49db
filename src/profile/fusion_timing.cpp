#include "profile/fusion_timing.hpp"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "base/error.hpp"
#include "exec/session.hpp"
#include "verify/recording.hpp"
#include "verify/region.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

using NamedValues = std::unordered_map<std::string_view, const Value*>;

constexpr int kMostRuns = 20;
constexpr double kEnoughSeconds = 0.05;

bool is_timed(const FusionSample& sample) { return sample.seconds_before && sample.seconds_after; }

/// What one of two models computes between the results that it shares with the other and those of
/// a rewrite.
class Stretch {
 public:
  Stretch(const Model& model, std::vector<const Value*> results, const NamedValues& other)
      : model_(&model),
        results_(std::move(results)),
        cone_(cone_of(results_, [&](const Value& value) { return other.contains(value.name); })) {}

  const std::vector<const Value*>& boundary() const { return cone_.boundary; }

  /// The fastest of several runs. Absent if the stretch does not run on these operands.
  std::optional<double> seconds(
      const std::unordered_map<std::string_view, Tensor>& operands) const {
    if (results_.empty()) return std::nullopt;
    NamedTensors feeds;
    for (const Value* value : cone_.boundary) {
      const auto operand = operands.find(value->name);
      if (operand == operands.end() || !operand->second) return std::nullopt;
      feeds.push_back({value->name, operand->second});
    }
    Region region = region_fed_by(cone_, feeds);
    for (const Value* result : results_) region.outputs.emplace_back(result->name, result);
    try {
      return fastest_run(extract_region(*model_, region), feeds);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

 private:
  double fastest_run(const Model& part, const NamedTensors& feeds) const {
    const std::unordered_set<std::string_view> timed = own_nodes();
    // On a busy machine, threads that wait for each other would drown times as short as these.
    Session session(part, {.threads = 1});
    // The first run packs the weights.
    session.run(feeds);
    double fastest = std::numeric_limits<double>::max();
    double spent = 0;
    for (int run = 0; run < kMostRuns && spent < kEnoughSeconds; ++run) {
      double total = 0;
      session.run(feeds, [&](const Node& node, std::span<const Tensor>, double seconds) {
        if (timed.contains(node.label())) total += seconds;
        spent += seconds;
      });
      fastest = std::min(fastest, total);
    }
    return fastest;
  }

  /// The labels of the nodes that serve only this stretch, unlike a mask that all layers read.
  std::unordered_set<std::string_view> own_nodes() const {
    std::vector<const Node*> nodes = cone_.nodes;
    std::ranges::sort(nodes, std::greater(), &Node::order);
    std::unordered_set<const Node*> own;
    std::unordered_set<std::string_view> labels;
    const auto is_result = [&](const Value* value) {
      return std::ranges::count(results_, value) > 0;
    };
    const auto stays_inside = [&](const Value* value) {
      return !value ||
             std::ranges::all_of(value->uses(), [&](auto& use) { return own.contains(use.node); });
    };
    for (const Node* node : nodes) {
      if (std::ranges::any_of(node->outputs(), is_result) ||
          std::ranges::all_of(node->outputs(), stays_inside)) {
        own.insert(node);
        labels.insert(node->label());
      }
    }
    return labels;
  }

  const Model* model_;
  std::vector<const Value*> results_;
  Cone cone_;
};

/// Times those of `fusions` that have no times yet, and that the trial runs.
void time_in_trial(const Model& original, const Model& rewritten, const Trial& trial,
                   const VerifyOptions& options, std::span<FusionSample> fusions) {
  const NamedValues old_values = values_by_name(original);
  const NamedValues new_values = values_by_name(rewritten);
  std::vector<Stretch> before;
  std::vector<Stretch> after;
  std::unordered_map<std::string_view, Tensor> operands;
  for (const FusionSample& sample : fusions) {
    std::vector<const Value*> old_results;
    std::vector<const Value*> new_results;
    for (const auto& [old_name, new_name] : sample.results) {
      if (is_timed(sample) || !old_values.contains(old_name) || !new_values.contains(new_name))
        continue;
      old_results.push_back(old_values.at(old_name));
      new_results.push_back(new_values.at(new_name));
    }
    before.emplace_back(original, std::move(old_results), new_values);
    after.emplace_back(rewritten, std::move(new_results), old_values);
    for (const Stretch* stretch : {&before.back(), &after.back()}) {
      for (const Value* value : stretch->boundary()) operands[value->name] = {};
    }
  }
  for (const Port& input : original.graph().inputs()) operands[input.name] = input.default_value;
  const Recording recording = record_run(original, trial.feeds, options, [&](const Value& value) {
    return operands.contains(value.name);
  });
  for (const RecordedResult& result : recording.results) {
    if (result.tensor) operands[result.value->name] = result.tensor;
  }

  for (size_t index = 0; index < fusions.size(); ++index) {
    FusionSample& sample = fusions[index];
    if (is_timed(sample)) continue;
    sample.seconds_before = before[index].seconds(operands);
    sample.seconds_after = after[index].seconds(operands);
  }
}

}  // namespace

std::string time_fusions(const Model& original, const Model& rewritten,
                         const VerifyOptions& options, std::span<FusionSample> fusions) {
  if (fusions.empty()) return {};
  const Trials trials = run_timing_trials(original, options);
  for (const Trial& trial : trials.trials) {
    if (std::ranges::all_of(fusions, is_timed)) break;
    report_progress(options, "timing the fusions at " + trial.sizes);
    time_in_trial(with_branches_inlined(original, trial.feeds, options, "before"),
                  with_branches_inlined(rewritten, trial.feeds, options, "after"), trial, options,
                  fusions);
  }
  return trials.trials.empty() ? "" : trials.trials.front().sizes;
}

}  // namespace onnx_opt
