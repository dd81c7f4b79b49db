#include "passes/pipeline.hpp"

#include <algorithm>
#include <span>

#include "base/error.hpp"
#include "passes/catalog.hpp"
#include "passes/new_constants.hpp"
#include "rewrite/sweep.hpp"
#include "schema/operators.hpp"
#include "shape/analysis.hpp"

namespace onnx_opt {
namespace {

constexpr int kMaxSteps = 200;
constexpr int kMaxRounds = 8;
constexpr int64_t kLayerNormalizationOpset = 17;

/// Rules that are swept together, and their misses in the last sweep.
struct Step {
  RuleSet rules;
  std::vector<MissedRewrite> missed;
};

/// Cleans up until nothing changes, then runs the first other pass that has work to do, and so on
/// from the top. A pass therefore always sees a graph that all passes before it are done with.
class Driver {
 public:
  Driver(const std::vector<Pass>& passes, Rewriter& rewriter)
      : passes_(passes), rewriter_(rewriter) {
    for (const Pass& pass : passes) {
      if (pass.stage != Pass::Stage::InOrder) {
        add_rules(pass, pass.stage == Pass::Stage::First ? first_ : clean_up_);
        continue;
      }
      Step& step = ordered_.emplace_back();
      for (const Pass& other : passes) {
        if (&other == &pass || other.stage == Pass::Stage::Always) add_rules(other, step);
      }
    }
  }

  /// Returns early, with true, when a rule asks for a newer opset and `may_raise_opset` is set.
  bool run(bool may_raise_opset) {
    for (int count = 0; count < kMaxSteps && converging_; ++count) {
      if (clean_up()) continue;
      bool changed = false;
      for (auto step = ordered_.begin(); !changed && step != ordered_.end(); ++step) {
        changed = run_step(*step);
        if (!changed && may_raise_opset && wants_newer_opset(*step)) return true;
      }
      if (!changed) return false;
    }
    converging_ = false;
    rewriter_.analyse();
    return false;
  }

  bool converged() const { return converging_; }

  std::vector<MissedRewrite> missed() const {
    std::vector<MissedRewrite> all = first_.missed;
    std::ranges::copy(clean_up_.missed, std::back_inserter(all));
    const auto is_repeated = [&](const MissedRewrite& miss) {
      return std::ranges::any_of(passes_, [&](const Pass& pass) {
        return pass.stage == Pass::Stage::Always &&
               std::ranges::count(pass.rules, miss.rule, &Rule::name) > 0;
      });
    };
    for (const Step& step : ordered_)
      std::ranges::remove_copy_if(step.missed, std::back_inserter(all), is_repeated);
    return all;
  }

 private:
  static void add_rules(const Pass& pass, Step& step) {
    for (const Rule& rule : pass.rules) step.rules.add(pass.name, rule);
  }

  static bool wants_newer_opset(const Step& step) {
    return std::ranges::count(step.missed, "needs-opset-17", &MissedRewrite::code) > 0;
  }

  bool clean_up() {
    const size_t before = rewriter_.patches_committed();
    for (const Pass& pass : passes_) {
      for (const GraphRule& rule : pass.graph_rules) rule.run(rewriter_, {pass.name, rule.name});
    }
    rewriter_.analyse();
    run_step(first_);
    if (converging_) run_step(clean_up_);
    return rewriter_.patches_committed() > before;
  }

  bool run_step(Step& step) {
    if (step.rules.empty()) return false;
    const size_t before = rewriter_.patches_committed();
    SweepResult result = sweep(step.rules, rewriter_);
    step.missed = std::move(result.missed);
    converging_ = converging_ && result.converged;
    return rewriter_.patches_committed() > before;
  }

  const std::vector<Pass>& passes_;
  Rewriter& rewriter_;
  Step first_;
  Step clean_up_;
  std::vector<Step> ordered_;
  bool converging_ = true;
};

void raise_opset(Model& model, Journal& journal) {
  const int64_t old_version = model.opset();
  try {
    settle_names(model);
    model = convert_opset(model, kLayerNormalizationOpset);
    journal.remarks.push_back(text("raised the opset from {} to {}, for LayerNormalization",
                                   old_version, kLayerNormalizationOpset));
  } catch (const Error& error) {
    journal.remarks.push_back(
        text("kept opset {}, which has no LayerNormalization: {}", old_version, error.what()));
  }
}

/// A patch imports the domain while it is being built, and may be declined or undone afterwards.
void drop_unused_imports(Model& model, std::span<const OpsetImport> own) {
  std::erase_if(model.scope().opsets, [&](const OpsetImport& import) {
    return !import.domain.empty() &&
           std::ranges::count(own, import.domain, &OpsetImport::domain) == 0 &&
           std::ranges::count(all_nodes(model.graph()), import.domain, &Node::domain) == 0;
  });
}

/// The output is right all the same, but a user's rule that runs away is a fault in their file.
void report_restless_rules(Journal& journal) {
  constexpr size_t kLatest = 100;
  std::vector<std::string> names;
  bool is_users_fault = false;
  for (const AppliedRewrite& rewrite :
       std::span(journal.applied).last(std::min(kLatest, journal.applied.size()))) {
    if (std::ranges::count(names, rewrite.rule) == 0) names.push_back(rewrite.rule);
    is_users_fault |= rewrite.pass == kFileRulesPass;
  }
  if (is_users_fault)
    fail("these rules never settle: {}. Change one, or --skip it", join(names, ", "));
  journal.remarks.push_back("the rules did not reach a fixed point: " + join(names, ", "));
}

}  // namespace

Journal run_pipeline(Model& model, const PipelineOptions& options, const RewriteControl& control) {
  const std::vector<Pass> passes = selected_passes(options, &model.graph());
  const std::vector<OpsetImport> own_imports = model.scope().opsets;
  bool may_raise_opset = options.may_raise_opset && options.target.prefers("newer-opset") &&
                         model.opset() < kLayerNormalizationOpset;
  int64_t spare_bytes = options.max_growth_bytes;
  Journal journal;

  // Each round learns the shapes afresh, as a second run over the output would. So when a round
  // changes nothing, neither does that run.
  for (int round = 0; round < kMaxRounds; ++round) {
    const size_t patches_before = journal.applied.size();
    ShapeAnalysis shapes(model);
    Rewriter rewriter(model, shapes, {options.target, spare_bytes, range_objection}, control,
                      journal);
    Driver driver(passes, rewriter);
    const bool wants_newer_opset = driver.run(may_raise_opset);
    const bool changed = journal.applied.size() > patches_before;
    spare_bytes = rewriter.spare_bytes();
    journal.missed = driver.missed();
    if (changed || round == 0) {
      for (const std::string& sentence : shapes.assumptions()) add_assumption(journal, sentence);
    }
    if (wants_newer_opset) {
      raise_opset(model, journal);
      may_raise_opset = false;
    } else if (!driver.converged() || (changed && round + 1 == kMaxRounds)) {
      report_restless_rules(journal);
      break;
    } else if (!changed) {
      break;
    }
  }

  drop_unused_imports(model, own_imports);
  settle_names(model);
  // Sizes that depend on data are named after their values, whose names are final only now.
  ShapeAnalysis(model).run();
  describe_outputs(model);
  return journal;
}

}  // namespace onnx_opt
