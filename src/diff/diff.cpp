#include "diff/diff.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "diff/divergence.hpp"
#include "verify/checker.hpp"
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
class Differ {
 public:
  Differ(const Model& a, const Model& b, const VerifyOptions& options)
      : a_(a.clone()), b_(with_same_draws(a, b).value_or(b.clone())), own_b_(b), options_(options) {
    remarks_ = adopt_names(b_.graph().inputs(), a_.graph().inputs(), "input");
    for (const Port& input : b_.graph().inputs()) input.value->name = input.name;
    for (std::string& remark : adopt_names(b_.graph().outputs(), a_.graph().outputs(), "output")) {
      remarks_.push_back(std::move(remark));
    }
    require_same_inputs(a_, b_);
    narrow_inputs(a_, b_);
  }

  DiffResult run() {
    Trials trials = run_trials(a_, options_);
    if (trials.is_unsupported && trials.trials.empty()) fail<Unsupported>("{}", trials.problem);
    if (trials.trials.empty()) {
      fail("the first model rejects generated inputs: {}; give it some with --inputs",
           trials.problem);
    }
    const auto loaded = runner_of(options_).load(b_, load_options(options_));
    std::vector<TrialResult> results;
    for (const Trial& trial : trials.trials) {
      results.push_back(compare_trial(trial, *loaded));
      if (!results.back().problem.empty()) break;
    }
    if (result_.lines.empty()) examine(trials.trials.front(), results.front());
    trials.remarks.insert(trials.remarks.end(), remarks_.begin(), remarks_.end());
    result_.verification = sum_up(std::move(results), trials);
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

  TrialResult compare_trial(const Trial& trial, LoadedModel& loaded) {
    report_progress(options_, "comparing at " + trial.sizes);
    const NamedTensors feeds = feeds_for_b(trial);
    TrialResult result{.sizes = trial.sizes, .from_user = trial.from_user};
    precision_ = coarser_type(precision_, trial.precision);
    try {
      DType own_precision = DType::Undefined;
      const NamedTensors outputs = run_noting_precision(loaded, feeds, own_precision);
      precision_ = coarser_type(precision_, own_precision);
      result = compare_outputs(trial, outputs, precision_, options_);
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
    if (may_be_amplified_rounding(result, options_) && !lacks_output()) {
      excuse_rounding(result, check_steps(a_, left, b_, counterparts(alignment), feeds, options_));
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
    if (!recording.problem.empty() && !recording.results.empty()) {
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

  Model a_;
  Model b_;
  const Model& own_b_;
  const VerifyOptions& options_;
  std::vector<std::string> other_names_;
  std::vector<std::string> remarks_;
  DType precision_ = DType::Undefined;
  DiffResult result_;
};

}  // namespace

DiffResult diff_models(const Model& a, const Model& b, const VerifyOptions& options) {
  return Differ(a, b, options).run();
}

}  // namespace onnx_opt
