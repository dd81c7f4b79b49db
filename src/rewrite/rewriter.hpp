#pragma once

#include <functional>
#include <optional>
#include <unordered_set>

#include "ir/model.hpp"
#include "rewrite/guards/ties.hpp"
#include "rewrite/journal.hpp"
#include "rewrite/node_names.hpp"
#include "rewrite/patch.hpp"

namespace onnx_opt {

/// Which rule a patch comes from.
struct RewriteName {
  std::string_view pass;
  std::string_view rule;
  bool is_fusion = false;
  Numerics numerics = kExact;
};

/// What patches are held to.
struct PatchLimits {
  Target target;
  /// By how much the model's constants may grow.
  int64_t spare_bytes;
  /// Judges new constants. That takes the executor, which this layer does not use.
  std::optional<Outcome> (*range_objection)(const PatchContent&);
};

/// What a commit touched, so that a driver can look at those nodes again.
struct Change {
  std::vector<Node*> added;
  std::vector<Node*> rewired;
};

/// The only code that changes a graph. It holds each patch to the guards, then commits it: rewires
/// readers, hands names over, removes what has become dead, keeps count of the constants' size, and
/// writes the journal.
class Rewriter {
 public:
  Rewriter(Model& model, ShapeAnalysis& shapes, PatchLimits limits, const RewriteControl& control,
           Journal& journal);

  Model& model() const { return model_; }
  ShapeAnalysis& shapes() const { return shapes_; }
  const Target& target() const { return limits_.target; }
  int64_t spare_bytes() const { return limits_.spare_bytes; }
  size_t patches_committed() const { return journal_.applied.size(); }
  /// Whether RewriteControl::stop_after has been reached.
  bool is_stopped() const;

  /// Frees what was removed, and proves all shapes again.
  void analyse();
  /// Lets `fill` fill a patch at `root`, and commits the patch if the outcome is Rewritten.
  Outcome attempt(const RewriteName& name, const Node& root,
                  const std::function<Outcome(Patch&)>& fill);
  /// What the last commit touched.
  const Change& last_change() const { return last_change_; }
  /// Removes `node`, and what only it read, if nothing uses its results.
  void remove_if_dead(const RewriteName& name, Node& node);
  /// Ends the time during which added nodes count as new (Patch::root_is_new).
  void forget_new_nodes() { new_nodes_.clear(); }

 private:
  struct Removal {
    std::vector<Node*> nodes;
    std::vector<Value*> constants;
  };

  std::optional<Outcome> objection(const RewriteName& name, Patch& patch);
  void commit(const RewriteName& name, Patch& patch);
  void attach_staged(Patch& patch, std::vector<Value*>& maybe_dead);
  void name_new_nodes(Patch& patch);
  Removal remove_dead(std::vector<Value*> candidates, const Node* replaced = nullptr);
  void record(AppliedRewrite entry, Removal removal);

  Model& model_;
  ShapeAnalysis& shapes_;
  PatchLimits limits_;
  Ties ties_;
  NodeNames node_names_;
  const RewriteControl& control_;
  std::unordered_set<std::string_view> left_out_;
  Journal& journal_;
  Change last_change_;
  std::unordered_set<const Node*> new_nodes_;
};

/// Records `sentence` unless it is there already.
void add_assumption(Journal& journal, const std::string& sentence);

/// Whether the node is attached, and so is every node that holds it.
bool is_live(const Node& node);

}  // namespace onnx_opt
