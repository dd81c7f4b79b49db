#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "tests/support/rewriting.hpp"

namespace onnx_opt::testing {

/// One row of a table of examples for a rule.
struct Example {
  const char* what;
  /// The inputs in ONNX's text syntax. Those named `w_...` become random constants.
  const char* inputs;
  /// Constants as `<type name = {...}, ...>` if it needs its own, then the nodes, which compute
  /// `y`. It may use the numbers `zero`, `half`, `one`, `two`, `three`, `six` and `eps`, the int64
  /// scalars `at0`, `at1` and `at2`, and the one-element lists `i0` to `i8`, `m1`, `m2` and `imax`.
  std::string body;
  /// The operators that are left, in running order; an output that is an input needs an Identity.
  const char* ops;
  /// The codes with which the rule declines.
  const char* declined = "";
  int64_t opset = 18;
  const char* outputs = "float[] y";
  Target target = Target::OnnxRuntime;
  int64_t max_growth_bytes = 1 << 20;
  bool execute = true;
};

/// In Example::ops: the rule must leave the graph alone.
inline constexpr const char* kUnchanged = nullptr;

/// The whole graph, for tests that check more than its operators.
std::string graph_text(const Example& example);

/// Runs `rule` alone on each example, and checks that the results stay the same.
void check_examples(std::string_view rule, std::initializer_list<Example> examples);

}  // namespace onnx_opt::testing
