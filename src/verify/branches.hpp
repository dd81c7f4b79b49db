#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "verify/verification.hpp"

namespace onnx_opt {

/// Which ways the Ifs of a model have gone, at any depth.
class BranchCoverage {
 public:
  explicit BranchCoverage(const Model& model);

  const Model& model() const { return model_; }
  void note(const Node& node, bool is_then);
  /// For RunControl::on_branch.
  auto observer() { return std::bind_front(&BranchCoverage::note, this); }
  /// How many branches have not been taken.
  size_t gaps() const { return 2 * ifs_.size() - taken_; }
  /// Whether an If that was reached, or any if none was, lacks a branch that short feeds may take.
  bool has_gap_for_short_feeds() const;
  /// A sentence on the Ifs that have gone one way only, if there are any.
  std::optional<std::string> remark() const;
  /// The branch of `node` that was taken, if it is an If and only one was.
  const Graph* only_branch(const Node& node) const;

 private:
  struct Ways {
    bool then_taken = false;
    bool else_taken = false;
  };
  const Model& model_;
  std::vector<const Node*> ifs_;
  std::unordered_map<const Node*, Ways> ways_;
  size_t taken_ = 0;
};

/// The branches of a merged decoder use the same names. This gives each result its own, under which
/// a rewriting of the model will have it too.
void name_results_apart(Model& model);

/// A copy of `model` with the nodes of the branch that `feeds` take in place of each If, so that
/// they are steps of their own. The Ifs stay if the executor cannot tell the way.
/// `label` goes into the new names of results whose names clash.
Model with_branches_inlined(const Model& model, const NamedTensors& feeds,
                            const VerifyOptions& options, std::string_view label);

}  // namespace onnx_opt
