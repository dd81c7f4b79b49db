#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace onnx_opt {

class Node;

/// A node as it was when a patch removed or added it. Constant inputs are not listed.
struct NodeRecord {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// One committed patch.
struct AppliedRewrite {
  /// Counts from 1, and is the same on every run.
  size_t number = 0;
  std::string pass;
  std::string rule;
  /// The rule's name, unless the patch was counted under another (Patch::count_as).
  std::string kind;
  bool is_fusion = false;
  /// The label of the node at which the rule matched.
  std::string node;
  /// Identifies the rewrite even when earlier ones are left out; see RewriteControl::left_out.
  std::string key;
  /// The names of the values that were replaced.
  std::vector<std::string> results;
  std::vector<NodeRecord> removed;
  std::vector<NodeRecord> added;
};

/// A rule's last word on a node that is still in the graph.
struct MissedRewrite {
  std::string rule;
  bool is_fusion = false;
  std::string node;
  std::string op;
  std::string code;
  std::string reason;
  std::string advice;
};

struct Journal {
  std::vector<AppliedRewrite> applied;
  std::vector<MissedRewrite> missed;
  /// What the result takes for granted about the inputs.
  std::vector<std::string> assumptions;
  /// Other things the user should know, such as a raised opset.
  std::vector<std::string> remarks;
};

/// Lets blame and reports replay a run in part, and watch it.
struct RewriteControl {
  /// No patch is committed after the one with this number.
  std::optional<size_t> stop_after;
  /// The keys of rewrites that are not to be made.
  std::vector<std::string> left_out;
  /// Sees each patch just after its commit, while the removed nodes and their constants can still
  /// be read. Both lists are in running order.
  std::function<void(const AppliedRewrite&, std::span<const Node* const> removed,
                     std::span<const Node* const> added)>
      observer;
};

}  // namespace onnx_opt
