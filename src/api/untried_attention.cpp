#include "api/untried_attention.hpp"

#include "passes/pipeline.hpp"
#include "report/optimize_result.hpp"

namespace onnx_opt {

void note_untried_attention(const Model& output, Journal& journal) {
  const auto [fused, unfused] = count_attention(journal);
  if (fused + unfused > 0) return;
  Model probe = output.clone();
  // The earlier passes bring a block into the form in which the rule finds it.
  const Journal found = run_pipeline(
      probe, {.only = {"structure", "shapes", "simplify", "layout", "masks", "attention"},
              .may_raise_opset = false});
  const auto note = [&](const std::string& rule, const std::string& node) {
    if (rule != "attention") return;
    journal.missed.push_back({.rule = rule,
                              .is_fusion = true,
                              .node = node,
                              .op = "Softmax",
                              .code = "not-selected",
                              .reason = "the attention pass was left out",
                              .advice = "change --only or --skip"});
  };
  for (const AppliedRewrite& rewrite : found.applied) note(rewrite.rule, rewrite.node);
  for (const MissedRewrite& miss : found.missed) note(miss.rule, miss.node);
}

}  // namespace onnx_opt
