#include "diff/diff.hpp"

#include <algorithm>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "diff/custom_nodes.hpp"
#include "diff/divergence.hpp"
#include "feeds/feed_generator.hpp"
#include "feeds/workload.hpp"
#include "verify/branches.hpp"
#include "verify/checker.hpp"
#include "verify/draws.hpp"
#include "verify/runnable_part.hpp"
#include "verify/stepwise.hpp"

namespace onnx_opt {
namespace {

/// Gives `ports` the names of their counterparts in `wanted`: those of the same name, and then the
/// rest in order, if as many are left on both sides. Returns a remark for each.
std::vector<std::string> adopt_names(std::span<Port> ports, std::span<const Port> wanted,
                                     std::string_view what) {
  const auto unmatched = [](std::span<const Port> these, std::span<const Port> others) {
    std::unordered_set<std::string_view> names;
    for (const Port& port : others) names.insert(port.name);
    std::vector<size_t> indices;
    for (size_t index = 0; index < these.size(); ++index) {
      if (!names.contains(these[index].name) && !these[index].default_value)
        indices.push_back(index);
    }
    return indices;
  };
  const std::vector<size_t> own = unmatched(ports, wanted);
  const std::vector<size_t> theirs = unmatched(wanted, ports);
  std::vector<std::string> remarks;
  for (size_t turn = 0; own.size() == theirs.size() && turn < own.size(); ++turn) {
    Port& port = ports[own[turn]];
    const std::string& name = wanted[theirs[turn]].name;
    remarks.push_back(
        text("The {}s '{}' and '{}' were paired by position.", what, name, port.name));
    port.name = name;
  }
  return remarks;
}

std::unordered_map<std::string_view, const Port*> by_name(std::span<const Port> ports) {
  std::unordered_map<std::string_view, const Port*> named;
  for (const Port& port : ports) named.emplace(port.name, &port);
  return named;
}

/// Fixes the axes of `a` that `b` has fixed, so that generated feeds fit both.
void narrow_inputs(Model& a, const Model& b) {
  const auto others = by_name(b.graph().inputs());
  for (Port& input : a.graph().inputs()) {
    const auto found = others.find(input.name);
    if (found == others.end() || !found->second->axes) continue;
    const std::vector<DeclaredAxis>& narrow = *found->second->axes;
    if (!input.axes) input.axes = narrow;
    for (size_t axis = 0; axis < narrow.size() && narrow.size() == input.axes->size(); ++axis) {
      DeclaredAxis& own = (*input.axes)[axis];
      if (own.size.value_or(-1) < 0 && narrow[axis].size.value_or(-1) >= 0) own = narrow[axis];
    }
  }
}

void require_same_inputs(const Model& a, const Model& b) {
  const auto inputs = by_name(a.graph().inputs());
  for (const Port& input : b.graph().inputs()) {
    if (input.default_value || inputs.contains(input.name)) continue;
    fail("the second model has an input '{}' that the first one lacks", input.name);
  }
}

/// Two models of one function, made to take the same feeds.
struct ModelPair {
  ModelPair(const Model& first, const Model& second)
      : a(first.clone()), b(with_same_draws(first, second).value_or(second.clone())) {
    remarks = adopt_names(b.graph().inputs(), a.graph().inputs(), "input");
    for (const Port& input : b.graph().inputs()) input.value->name = input.name;
    for (std::string& remark : adopt_names(b.graph().outputs(), a.graph().outputs(), "output")) {
      remarks.push_back(std::move(remark));
    }
    require_same_inputs(a, b);
    narrow_inputs(a, b);
  }

  Model a;
  Model b;
  std::vector<std::string> remarks;
};

class Differ {
 public:
  /// `own_b` is `b` with the names under which it is shown.
  Differ(const Model& a, Model& b, const Model& own_b, const VerifyOptions& options)
      : a_(a),
        b_(b),
        own_b_(own_b),
        options_(options),
        precision_(working_precision(with_shapes(b))),
        coverage_(b) {}

  /// `trials` are those of `a`.
  DiffResult run(Trials trials) {
    precision_ = coarser_type(precision_, trials.trials.front().precision);
    RunnableModel runnable(b_, options_);
    std::vector<TrialResult> results;
    for (size_t index = 0; index < trials.trials.size() || trials.extend(coverage_); ++index) {
      results.push_back(compare_trial(trials.trials[index], runnable));
      if (!results.back().problem.empty()) break;
    }
    if (result_.lines.empty()) examine(trials.trials.front(), results.front());
    trials.remarks.insert(trials.remarks.end(), remarks_.begin(), remarks_.end());
    result_.verification = sum_up(std::move(results), trials, coverage_, options_);
    result_.equivalent = result_.verification.status != VerificationStatus::Failed;
    return std::move(result_);
  }

 private:
  NamedTensors feeds_for_b(const Trial& trial) {
    const auto inputs = by_name(b_.graph().inputs());
    NamedTensors feeds = trial.feeds;
    std::erase_if(feeds, [&](const NamedTensor& feed) { return !inputs.contains(feed.name); });
    return conform_feeds(b_, feeds, remarks_);
  }

  TrialResult compare_trial(const Trial& trial, RunnableModel& runnable) {
    report_progress(options_, "comparing at " + trial.sizes);
    const NamedTensors feeds = feeds_for_b(trial);
    TrialResult result{.sizes = trial.sizes, .from_user = trial.from_user};
    try {
      const RunOutputs outputs = runnable.run(feeds, {.on_branch = coverage_.observer()});
      result = compare_outputs(trial, outputs.tensors, precision_, options_);
    } catch (const Unsupported&) {
      throw;
    } catch (const Error& error) {
      result.problem = text("the second model does not run: {}", error.what());
    }
    if (!result.problem.empty()) examine(trial, result);
    return result;
  }

  /// Aligns the results of one trial, and clears its problem if that is only amplified rounding.
  void examine(const Trial& trial, TrialResult& result) {
    report_progress(options_, "aligning the results");
    const NamedTensors feeds = feeds_for_b(trial);
    const Recording left = record_run(a_, trial.feeds, options_);
    const Recording right = record_run(b_, feeds, options_);
    const Alignment alignment =
        align(left, right, {paired_ports(), !result.problem.empty(), precision_}, options_);
    if (may_be_amplified_rounding(result, options_) && !lacks_output() &&
        is_within_reach_of_rounding(result, a_, trial, options_)) {
      const Trial for_b{.feeds = feeds, .precision = precision_};
      excuse_rounding(result, check_steps(a_, left, b_, counterparts(alignment), for_b, options_));
    }
    if (result.problem.empty() && !result_.lines.empty()) return;

    const Value* divergence = result.problem.empty() ? nullptr : diverging_value(alignment, result);
    result_.sizes = trial.sizes;
    swap_names_of_b();
    result_.lines = side_by_side(alignment);
    const auto line = std::ranges::find_if(result_.lines, [&](const DiffLine& candidate) {
      return divergence && candidate.b && candidate.b->name == divergence->name;
    });
    if (line != result_.lines.end()) result_.first_divergence = line - result_.lines.begin();
    swap_names_of_b();
  }

  std::vector<std::pair<const Value*, const Value*>> paired_ports() const {
    std::vector<std::pair<const Value*, const Value*>> pairs;
    const auto add = [&](std::span<const Port> left, std::span<const Port> right) {
      const auto named = by_name(right);
      for (const Port& port : left) {
        const auto found = named.find(port.name);
        if (found != named.end()) pairs.emplace_back(port.value, found->second->value);
      }
    };
    add(a_.graph().inputs(), b_.graph().inputs());
    add(a_.graph().outputs(), b_.graph().outputs());
    return pairs;
  }

  bool lacks_output() const {
    const auto named = by_name(b_.graph().outputs());
    return std::ranges::any_of(a_.graph().outputs(),
                               [&](const Port& port) { return !named.contains(port.name); });
  }

  /// The pairs in which one result can take the other's place.
  static Counterparts counterparts(const Alignment& alignment) {
    Counterparts found;
    for (const Alignment::Pair& pair : alignment.pairs) {
      const Tensor& left = alignment.a.recording->results[pair.a].tensor;
      const RecordedResult& right = alignment.b.recording->results[pair.b];
      if (pair.arrangement == Arrangement::Same && left.dtype() == right.tensor.dtype()) {
        found[right.value] = pair.a;
      }
    }
    return found;
  }

  /// Null if the only trouble is a missing output.
  const Value* diverging_value(const Alignment& alignment, const TrialResult& result) const {
    const Recording& recording = *alignment.b.recording;
    std::vector<size_t> wrong;
    if (!recording.results.empty() && !recording.results.back().tensor) {
      wrong.push_back(recording.results.size() - 1);
    }
    const auto outputs = by_name(b_.graph().outputs());
    for (const auto& [name, comparison] : result.outputs) {
      const auto port = outputs.find(name);
      if (comparison.agreement != Agreement::Different || port == outputs.end()) continue;
      if (const auto index = recording.find(port->second->value)) wrong.push_back(*index);
    }
    return wrong.empty() ? nullptr : recording.results[find_divergence(alignment, wrong)].value;
  }

  /// Some of the second model's values run under the first one's names, but are shown under their
  /// own. This goes from either state to the other.
  void swap_names_of_b() {
    if (other_names_.empty()) {
      for (const Value* value : inputs_and_results(own_b_)) other_names_.push_back(value->name);
    }
    size_t index = 0;
    for (Value* value : inputs_and_results(b_)) std::swap(value->name, other_names_[index++]);
  }

  static std::vector<Value*> inputs_and_results(const Model& model) {
    std::vector<Value*> values;
    for (const Port& input : model.graph().inputs()) values.push_back(input.value);
    for (const Node* node : model.graph().nodes()) {
      if (node->output()) values.push_back(node->output());
    }
    return values;
  }

  const Model& a_;
  Model& b_;
  const Model& own_b_;
  const VerifyOptions& options_;
  std::vector<std::string> other_names_;
  std::vector<std::string> remarks_;
  DType precision_;
  BranchCoverage coverage_;
  DiffResult result_;
};

/// Compares what lies between the nodes that the executor cannot run, as verification does.
DiffResult diff_regions(ModelPair& pair, const Trials& failure, const VerifyOptions& options) {
  const std::string difference = pair_custom_nodes(pair.a, pair.b);
  RunnablePart part(pair.a);
  Model regions_a;
  Trials trials = run_regions(pair.a, failure, part, regions_a, options);
  if (trials.trials.empty()) fail<Unsupported>("{}", failure.problem);
  Model regions_b = part.cut(pair.b);
  DiffResult result = Differ(regions_a, regions_b, regions_b, options).run(std::move(trials));
  Verification& verification = result.verification;
  if (!result.equivalent) return result;
  result.equivalent = difference.empty();
  verification.status =
      result.equivalent ? VerificationStatus::Partial : VerificationStatus::Failed;
  verification.reason =
      result.equivalent ? "the whole models cannot run: " + failure.problem : difference;
  for (std::string& phrase : part.left_out({}, verification.regions_checked)) {
    verification.unchecked.push_back(std::move(phrase));
  }
  return result;
}

DiffResult diff_pair(ModelPair& pair, const Model& own_b, const VerifyOptions& options) {
  Trials trials = run_trials(pair.a, options);
  if (!trials.trials.empty()) return Differ(pair.a, pair.b, own_b, options).run(std::move(trials));
  if (options.runtime) {
    fail("the first model fails in {}: {}", runtime_text(options.runtime->identity()),
         trials.problem);
  }
  if (trials.is_unsupported) return diff_regions(pair, trials, options);
  fail("the first model rejects generated inputs: {}; give it some with --inputs", trials.problem);
}

}  // namespace

DiffResult diff_models(const Model& a, const Model& b, const VerifyOptions& options) {
  ModelPair pair(a, b);
  DiffResult result = diff_pair(pair, b, options);
  std::ranges::move(pair.remarks, std::back_inserter(result.verification.remarks));
  return result;
}

}  // namespace onnx_opt
