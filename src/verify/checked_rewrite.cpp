#include "verify/checked_rewrite.hpp"

#include <algorithm>
#include <functional>
#include <future>
#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "verify/blame.hpp"
#include "verify/model_run.hpp"
#include "verify/reproducer.hpp"
#include "verify/runnable_part.hpp"

namespace onnx_opt {
namespace {

/// A rule that is wrong this often is wrong everywhere, and each conviction costs a search.
constexpr int kConvictionsPerKind = 3;
constexpr int kMaxRounds = 32;

/// Leaves out rewrites until what remains passes.
class Recovery {
 public:
  /// `part` is null if whole models are checked.
  Recovery(const Pipeline& pipeline, Checker checker, const RunnablePart* part)
      : pipeline_(pipeline), checker_(std::move(checker)), part_(part) {}

  CheckedRewrite run(RewrittenModel candidate) {
    const Replay replay = [this](size_t rewrites) {
      Model model = pipeline_({.stop_after = rewrites, .left_out = left_out_}).model;
      return part_ ? part_->cut(model) : std::move(model);
    };
    for (int round = 0;; ++round) {
      const std::optional<Model> regions =
          part_ ? std::optional(part_->cut(candidate.model)) : std::nullopt;
      const Model& checked = regions ? *regions : candidate.model;
      Blame blame(checker_, replay, checked, candidate.journal.applied.size());
      Verification verification = checker_.check(checked, std::bind_front(&Blame::retrace, &blame));
      if (verification.status != VerificationStatus::Failed || round == kMaxRounds ||
          !leave_out_culprits(blame, replay, candidate.journal, verification)) {
        return {std::move(candidate.model), std::move(candidate.journal), std::move(verification),
                std::move(rolled_back_)};
      }
      report_progress(checker_.options(), "optimizing again without the faulty rewrite");
      candidate = pipeline_({.left_out = left_out_});
    }
  }

 private:
  /// Returns whether there was a rewrite to blame.
  bool leave_out_culprits(const Blame& blame, const Replay& replay, const Journal& journal,
                          const Verification& failure) {
    const Trial& trial = checker_.trial(failure.trials.size() - 1);
    const size_t number = blame.culprit(trial);
    if (number == 0) return false;
    const AppliedRewrite& culprit = journal.applied[number - 1];
    Model before = replay(number - 1);
    Model after = replay(number);
    if (!leave_out(culprit)) return false;
    const TrialResult alone = checker_.compare(after, trial);
    rolled_back_.push_back(
        {culprit,
         alone.problem.empty() ? failure.reason : text("{} ({})", alone.problem, trial.sizes),
         make_reproducer(std::move(before), std::move(after), trial, alone, checker_.options())});

    const int convictions = ++convictions_[culprit.kind];
    if (convictions < kConvictionsPerKind) return true;
    for (const AppliedRewrite& rewrite : std::span(journal.applied).subspan(number)) {
      if (rewrite.kind != culprit.kind || !leave_out(rewrite)) continue;
      rolled_back_.push_back({rewrite, text("{} rewrites of its kind failed", convictions)});
    }
    return true;
  }

  bool leave_out(const AppliedRewrite& rewrite) {
    if (!left_out_keys_.insert(rewrite.key).second) return false;
    left_out_.push_back(rewrite.key);
    return true;
  }

  const Pipeline& pipeline_;
  Checker checker_;
  const RunnablePart* part_;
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

CheckedRewrite check_in_regions(const Model& original, const Trials& failure,
                                const Pipeline& pipeline, RewrittenModel candidate,
                                const VerifyOptions& options) {
  RunnablePart part(original);
  Model regions;
  Trials trials = run_regions(original, failure, part, regions, options);
  const bool can_check = !trials.trials.empty();
  CheckedRewrite result;
  if (can_check) {
    Checker checker(regions, std::move(trials), options, /*may_lack_outputs=*/true);
    result = Recovery(pipeline, std::move(checker), &part).run(std::move(candidate));
  } else {
    result = {std::move(candidate.model), std::move(candidate.journal)};
  }
  Verification& verification = result.verification;
  if (verification.status == VerificationStatus::Failed) return result;
  if (can_check) verification.status = VerificationStatus::Partial;
  verification.reason = "the whole model cannot run: " + failure.problem;
  size_t covered = 0;
  for (std::string& phrase : part.left_out(result.journal, covered)) {
    verification.unchecked.push_back(std::move(phrase));
  }
  if (can_check) verification.regions_checked = covered;
  return result;
}

CheckedRewrite check(const Model& original, Trials trials, const Pipeline& pipeline,
                     RewrittenModel candidate, const VerifyOptions& options) {
  if (trials.trials.empty()) {
    return check_in_regions(original, trials, pipeline, std::move(candidate), options);
  }
  return Recovery(pipeline, Checker(original, std::move(trials), options), nullptr)
      .run(std::move(candidate));
}

/// For an original that fails in the user's runtime, which is no fault of any rewrite.
CheckedRewrite check_in_executor_instead(const Model& original, const Trials& failure,
                                         const Pipeline& pipeline, RewrittenModel candidate,
                                         const VerifyOptions& options) {
  const VerifyOptions in_executor = without_runtime(options);
  CheckedRewrite result = check(original, run_trials(original, in_executor), pipeline,
                                std::move(candidate), in_executor);
  Verification& verification = result.verification;
  const std::string runtime = runtime_text(options.runtime->identity());
  verification.unchecked.push_back(text("the model in {}", runtime));
  if (verification.status == VerificationStatus::Failed) return result;
  if (verification.status == VerificationStatus::Passed) {
    verification.status = VerificationStatus::Partial;
  }
  verification.reason =
      text("the input itself fails in {}{}: {}", runtime,
           verification.trials.empty() ? "" : ", so the built-in executor did the check",
           failure.problem);
  return result;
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
  if (trials.trials.empty() && options.runtime) {
    return check_in_executor_instead(original, trials, pipeline, std::move(candidate), options);
  }
  return check(original, std::move(trials), pipeline, std::move(candidate), options);
}

}  // namespace onnx_opt
