#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <vector>

#include "rewrite/outcome.hpp"
#include "rewrite/patch.hpp"
#include "rewrite/pattern.hpp"

namespace onnx_opt {

/// The body of a rule: a function of the Match or, if it looks around by itself, of the root node.
class Rewrite {
 public:
  Rewrite() = default;
  template <std::invocable<const Match&, Patch&> Function>
  Rewrite(Function function) : function_(std::move(function)) {}
  Rewrite(Outcome (*at_root)(const Node&, Patch&))
      : function_([at_root](const Match& m, Patch& patch) { return at_root(m.root(), patch); }) {}

  Outcome operator()(const Match& match, Patch& patch) const { return function_(match, patch); }

 private:
  std::function<Outcome(const Match&, Patch&)> function_;
};

inline constexpr bool kFusion = true;

/// A local rewrite. It reads the graph, and either fills the patch or says why not.
struct Rule {
  /// What --only, --skip and reports call it. Several rules may share a name.
  std::string name;
  /// One line for --list-passes and the manual.
  std::string summary;
  Pattern pattern;
  Rewrite rewrite;
  Numerics numerics = kRegroups;
  /// Fusions are listed in the summary, and their declines are near misses for --explain.
  bool is_fusion = false;
};
using Rules = std::vector<Rule>;

}  // namespace onnx_opt
