#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "rewrite/rewriter.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt {

/// Rules in the order in which they are tried, indexed by the operator at their root.
class RuleSet {
 public:
  struct Entry {
    std::string pass;
    Rule rule;
  };

  void add(const std::string& pass, const Rule& rule);
  bool empty() const { return entries_.empty(); }
  const Entry& operator[](size_t index) const { return entries_[index]; }
  /// The indices of the rules that might match at `node`.
  const std::vector<size_t>& candidates(const Node& node) const;

 private:
  std::vector<Entry> entries_;
  std::unordered_map<std::string, std::vector<size_t>> by_operator_;
  std::vector<size_t> for_any_operator_;
};

struct SweepResult {
  /// False if the rules were still rewriting each other's results when the sweep gave up.
  bool converged = true;
  std::vector<MissedRewrite> missed;
};

/// Tries the rules on every node in running order, and again on each node that a patch touches.
SweepResult sweep(const RuleSet& rules, Rewriter& rewriter);

}  // namespace onnx_opt
