#include "verify/checked_rewrite.hpp"

#include <algorithm>
#include <future>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "verify/checker.hpp"
#include "verify/reproducer.hpp"
#include "verify/runnable_part.hpp"

namespace onnx_opt {
namespace {

/// A rule that is wrong this often is wrong everywhere, and each conviction costs a search.
constexpr int kConvictionsPerKind = 3;
constexpr int kMaxRounds = 32;
/// How often a part that does not run is made smaller.
constexpr int kMaxCuts = 8;

/// Leaves out rewrites until what remains passes.
class Recovery {
 public:
  /// `part` is null if whole models are checked.
  Recovery(const Pipeline& pipeline, const Checker& checker, const RunnablePart* part,
           const VerifyOptions& options)
      : pipeline_(pipeline), checker_(checker), part_(part), options_(options) {}

  CheckedRewrite run(RewrittenModel candidate) {
    for (int round = 0;; ++round) {
      Verification verification =
          part_ ? checker_.check(part_->cut(candidate.model)) : checker_.check(candidate.model);
      if (verification.status != VerificationStatus::Failed || round == kMaxRounds ||
          !leave_out_culprits(candidate.journal, verification)) {
        return {std::move(candidate.model), std::move(candidate.journal), std::move(verification),
                std::move(rolled_back_)};
      }
      report_progress(options_, "optimizing again without the faulty rewrite");
      candidate = pipeline_({.left_out = left_out_});
    }
  }

 private:
  /// Returns whether there was a rewrite to blame.
  bool leave_out_culprits(const Journal& journal, const Verification& failure) {
    const size_t trial = failure.trials.size() - 1;
    const size_t number = first_failing_prefix(journal.applied.size(), trial);
    if (number == 0) return false;
    const AppliedRewrite& culprit = journal.applied[number - 1];
    const Model before = replay(number - 1);
    const Model after = replay(number);
    if (!leave_out(culprit)) return false;
    const Verification alone = checker_.check(after);
    rolled_back_.push_back(
        {culprit, alone.status == VerificationStatus::Failed ? alone.reason : failure.reason,
         make_reproducer(before, after, checker_.trial(trial).feeds, options_)});

    const int convictions = ++convictions_[culprit.kind];
    if (convictions < kConvictionsPerKind) return true;
    for (const AppliedRewrite& rewrite : std::span(journal.applied).subspan(number)) {
      if (rewrite.kind != culprit.kind || !leave_out(rewrite)) continue;
      rolled_back_.push_back({rewrite, text("{} rewrites of its kind failed", convictions)});
    }
    return true;
  }

  /// The fewest rewrites with which the trial fails, given that it does with all `count`.
  size_t first_failing_prefix(size_t count, size_t trial) const {
    size_t low = 0;
    size_t high = count;
    while (low < high) {
      report_progress(options_, text("looking for a faulty rewrite among {}", high - low + 1));
      const size_t middle = low + (high - low) / 2;
      if (checker_.passes(replay(middle), trial)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return high;
  }

  Model replay(size_t rewrites) const {
    Model model = pipeline_({.stop_after = rewrites, .left_out = left_out_}).model;
    return part_ ? part_->cut(model) : std::move(model);
  }

  bool leave_out(const AppliedRewrite& rewrite) {
    if (!left_out_keys_.insert(rewrite.key).second) return false;
    left_out_.push_back(rewrite.key);
    return true;
  }

  const Pipeline& pipeline_;
  const Checker& checker_;
  const RunnablePart* part_;
  const VerifyOptions& options_;
  std::vector<std::string> left_out_;
  std::unordered_set<std::string> left_out_keys_;
  std::unordered_map<std::string, int> convictions_;
  std::vector<RolledBack> rolled_back_;
};

/// Copies of a model share the bounds of its symbols, so two threads cannot both analyse it.
bool has_symbolic_sizes(const Model& model) {
  const auto is_symbolic = [](const Value* value) {
    return value && (value->elements || (value->shape && !constants_of(*value->shape)));
  };
  return std::ranges::any_of(model.graph().inputs(), is_symbolic, &Port::value) ||
         std::ranges::any_of(all_nodes(model.graph()), [&](const Node* node) {
           return std::ranges::any_of(node->outputs(), is_symbolic);
         });
}

/// The user's feeds were made for the whole model, so it is no error if a part cannot use them.
Trials run_part(const Model& regions, const RunnablePart& part, VerifyOptions options) {
  if (options.inputs.feeds.empty()) return run_trials(regions, options);
  if (!part.adds_inputs()) {
    try {
      return run_trials(regions, options);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): generated feeds take their place
    }
  }
  options.inputs.feeds.clear();
  Trials trials = run_trials(regions, options);
  trials.remarks.emplace_back("The given inputs were not used: the model cannot run whole.");
  return trials;
}

bool give_up_failed_node(RunnablePart& part, const Trials& trials) {
  const Node* node = trials.failed_node;
  if (!node || !node->output() || !can_execute(*node)) return false;
  part.give_up(node->output()->name, trials.problem);
  return true;
}

CheckedRewrite check_in_regions(const Model& original, const Trials& failure,
                                const Pipeline& pipeline, RewrittenModel candidate,
                                const VerifyOptions& options) {
  std::vector<std::string> remarks;
  for (const NamedTensors& feeds : options.inputs.feeds) conform_feeds(original, feeds, remarks);
  const std::string reason = "the whole model cannot run: " + failure.problem;
  RunnablePart part(original);
  give_up_failed_node(part, failure);
  for (int cuts = 0; cuts <= kMaxCuts && !part.is_empty(); ++cuts) {
    const Model regions = part.cut(original);
    Trials trials = run_part(regions, part, options);
    if (trials.trials.empty()) {
      if (!give_up_failed_node(part, trials) || cuts == kMaxCuts / 2) part.give_up_stand_ins();
      continue;
    }
    const Checker checker(regions, std::move(trials), options, /*may_lack_outputs=*/true);
    CheckedRewrite result = Recovery(pipeline, checker, &part, options).run(std::move(candidate));
    Verification& verification = result.verification;
    if (verification.status == VerificationStatus::Failed) return result;
    verification.status = VerificationStatus::Partial;
    verification.reason = reason;
    for (std::string& phrase : part.left_out(result.journal, verification.regions_checked)) {
      verification.unchecked.push_back(std::move(phrase));
    }
    return result;
  }
  Verification verification{.reason = reason};
  verification.unchecked = part.left_out(candidate.journal, verification.regions_checked);
  verification.regions_checked = 0;
  return {std::move(candidate.model), std::move(candidate.journal), std::move(verification)};
}

}  // namespace

CheckedRewrite rewrite_and_verify(const Model& original, const Pipeline& pipeline,
                                  const VerifyOptions& options) {
  report_progress(options, "optimizing");
  // Rewriting takes one core, so the original runs meanwhile.
  const bool overlaps = options.threads != 1 && !has_symbolic_sizes(original);
  std::future<Trials> running =
      std::async(overlaps ? std::launch::async | std::launch::deferred : std::launch::deferred,
                 [&] { return run_trials(original, options); });
  RewrittenModel candidate = pipeline({});
  Trials trials = running.get();
  if (trials.trials.empty()) {
    return check_in_regions(original, trials, pipeline, std::move(candidate), options);
  }
  const Checker checker(original, std::move(trials), options);
  return Recovery(pipeline, checker, nullptr, options).run(std::move(candidate));
}

}  // namespace onnx_opt
