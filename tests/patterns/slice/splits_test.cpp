#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("slices-as-split", "[slice]") {
  check_examples("slices-as-split", {
    {"Slices", "float[n,8] x",
     "b = Slice(x, i4, imax, m1)  a = Slice(x, i0, i4, i1)  y = Sub(a, b)", "Split Sub"},
    {"Gathers before Reshapes", "float[2,n,4] x",
     "a = Gather(x, at0)  b = Gather(x, at1)  c = Reshape(a, m1)  d = Reshape(b, m1)  "
     "y = Sub(c, d)", "Split Squeeze Squeeze Reshape Reshape Sub"},
    {"Gathers that would each need a Squeeze", "float[2,n] x",
     "a = Gather(x, at0)  b = Gather(x, at1)  y = Sub(a, b)", kUnchanged, "needs-squeeze"},
    {"a gap", "float[n,8] x",
     "a = Slice(x, i0, i3, i1)  b = Slice(x, i5, i8, i1)  y = Sub(a, b)", kUnchanged, "not-covered"},
    {"an overlap", "float[n,8] x",
     "a = Slice(x, i0, i5, i1)  b = Slice(x, i3, i8, i1)  y = Sub(a, b)", kUnchanged, "not-covered"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
