#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/positions.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("constant-mask", "[mask]") {
  check_removes("constant-mask", "GreaterOrEqual|And", "float[n,s] x, bool[s] keep", kPositions +
                "all = GreaterOrEqual(rows, at0)  m = And(all, keep)  y = Where(m, x, zero)");
  check_removes("constant-mask", "Less", "float[n,s] x",
                kPositions + "m = Less(columns, at0)  y = Where(m, x, zero)");
  check_examples("constant-mask", {
    {"a triangle", "float[n,s] x", kPositions + "m = Less(columns, rows)  y = Where(m, x, zero)",
     kUnchanged, "varies"},
  });
}

TEST_CASE("causal-mask", "[mask]") {
  for (const char* comparison : {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    check_removes("causal-mask", "Range", "float[n,s] x", kPositions +
                  text("r = Add(rows, at1)  m = {}(columns, r)  y = Where(m, six, zero)", comparison));
  }
  check_examples("causal-mask", {
    {"few nodes", "float[n,s] x",
     "s = Shape(x)  f = Expand(one, s)  t = Trilu(f)  y = Mul(t, two)", kUnchanged, "no-shorter"},
    {"no zeros", "float[n,s] x",
     "s = Shape(x)  f = Expand(one, s)  t = Trilu(f)  u = Add(t, one)  y = Mul(u, two)", kUnchanged,
     "no-triangle"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
