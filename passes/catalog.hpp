#pragma once

#include "passes/pipeline.hpp"
#include "rewrite/rewriter.hpp"

namespace onnx_opt {

/// A rewrite that needs a view of the whole graph.
struct GraphRule {
  std::string name;
  std::string summary;
  void (*run)(Rewriter&, const RewriteName&);
};

struct Pass {
  enum class Stage {
    /// Runs before each round of cleaning up.
    First,
    /// Runs with the other clean-up passes, first and after every change.
    CleanUp,
    /// A clean-up pass whose rules also run beside every other pass's, to compute new weights.
    Always,
    /// Runs once all passes before it have nothing left to do.
    InOrder,
  };
  std::string name;
  std::string summary;
  Stage stage = Stage::InOrder;
  Rules rules;
  std::vector<GraphRule> graph_rules;
};

/// The passes in order, with the rules that `options` selects, for `input` if there is one.
std::vector<Pass> selected_passes(const PipelineOptions& options, const Graph* input = nullptr);

}  // namespace onnx_opt
