#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "passes/pipeline.hpp"

namespace onnx_opt::testing {

using AxisSizes = std::vector<std::pair<std::string, int64_t>>;

struct Setup {
  int64_t opset = 18;
  Target target = Target::OnnxRuntime;
  /// Both graphs run once for each entry. An axis that is not listed gets a small size of its own.
  std::vector<AxisSizes> sizes = {{}, {}};
  /// Inputs that are not given here are random: floats near 0, integers and booleans 0 or 1.
  NamedTensors feeds;
  int64_t max_growth_bytes = 1 << 20;
  /// False for graphs that cannot run, or whose results are random.
  bool execute = true;
};

struct Rewritten {
  Model model;
  Journal journal;

  /// The operators of the main graph in running order, without domains: "MatMul Add".
  std::string ops() const;
  /// How many nodes of these operators there are, subgraphs included.
  int64_t count(std::string_view full_ops) const;
  /// The first node of these operators; throws if there is none.
  const Node& node(std::string_view full_ops) const;
  /// How often a rule, or a kind of rewrite, was applied.
  int64_t applied(std::string_view rule_or_kind) const;
  /// The distinct codes with which `rule` declined, separated by spaces.
  std::string declined(std::string_view rule) const;
};

/// Parses `graph` (ONNX's text syntax) and runs the passes or rules in `names` ("a,b"; empty for
/// all) together with constant folding. Then runs both graphs, and throws if their results differ.
/// An input named `w_...` with fixed sizes becomes a constant of random numbers.
Rewritten rewrite(std::string_view names, std::string_view graph, const Setup& setup = {});

}  // namespace onnx_opt::testing
