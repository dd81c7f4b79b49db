#pragma once

// For the tests of rules that read grids of positions.

#include <catch2/catch_test_macros.hpp>
#include <string>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {

// The positions of x[n,s,...]: `rows` is [n,1], `columns` is [s], and `both` is the shape [n,s].
inline const std::string kPositions = R"(
    shape = Shape(x)  n = Gather(shape, at0)  s = Gather(shape, at1)  both = Slice(shape, i0, i2)
    down = Range(at0, n, at1)  rows = Unsqueeze(down, i1)  columns = Range(at0, s, at1)  )";

/// The rule must remove every node of `full_op`.
inline void check_removes(const char* rule, const char* full_op, const char* inputs,
                          const std::string& body) {
  const Rewritten result = rewrite(rule, graph_text({.inputs = inputs, .body = body}));
  CHECK(result.applied(rule) > 0);
  CHECK(result.count(full_op) == 0);
}

}  // namespace onnx_opt::testing
