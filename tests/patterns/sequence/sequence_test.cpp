#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("split-to-sequence", "[sequence]") {
  check_examples("split-to-sequence", {
    {"chunks with a remainder", "float[n,5] x",
     "<int64 last = {-1}> s = SplitToSequence<axis=1>(x, at2)  a = SequenceAt(s, at0)  "
     "b = SequenceAt(s, last)  y = Add(a, b)", "Split Add"},
    {"unbind", "float[2,n] x",
     "s = SplitToSequence<keepdims=0>(x)  y = SequenceAt(s, at1)", "Split Squeeze"},
    {"a dynamic axis", "float[n,2] x",
     "s = SplitToSequence(x)  y = SequenceAt(s, at0)", kUnchanged, "length-unknown"},
    {"a computed position", "float[2,n] x, int64 k",
     "s = SplitToSequence(x)  y = SequenceAt(s, k)", kUnchanged, "sequence-used"},
  });
}

TEST_CASE("known-sequence", "[sequence]") {
  check_examples("known-sequence", {
    {"an item", "float[n] a, float[m] b",
     "s = SequenceConstruct(a, b)  y = SequenceAt(s, at1)", "Identity"},
    {"a stack", "float[n] a, float[n] b",
     "e = SequenceEmpty()  s = SequenceInsert(e, a)  t = SequenceInsert(s, b)  "
     "y = ConcatFromSequence<axis=1, new_axis=1>(t)", "Unsqueeze Unsqueeze Concat"},
    {"the length", "float[n] a",
     "s = SequenceConstruct(a, a)  k = SequenceLength(s)  f = Cast<to=1>(k)  y = Mul(a, f)",
     "Mul"},
    {"an insertion at the front", "float[n] a, float[n] b",
     "s = SequenceConstruct(a)  t = SequenceInsert(s, b, at0)  y = SequenceAt(t, at0)",
     kUnchanged, "inserted"},
  });
}

TEST_CASE("unbind-as-gather", "[sequence]") {
  check_examples("unbind-as-gather", {
    {"the last item", "float[n,s,4] x",
     "<int64 k = {-1}> q = SplitToSequence<axis=1, keepdims=0>(x)  y = SequenceAt(q, k)", "Gather"},
    {"a computed position that keeps its axis", "float[n,s] x, int64 k",
     "q = SplitToSequence<axis=-1>(x)  y = SequenceAt(q, k)", "Unsqueeze Gather"},
    {"a length of 1", "float[n,s] x",
     "q = SplitToSequence<keepdims=0>(x, at1)  y = SequenceAt(q, at1)", "Gather"},
    {"pairs", "float[n,s] x", "q = SplitToSequence(x, at2)  y = SequenceAt(q, at0)", kUnchanged,
     "longer-items"},
    {"a list as the position", "float[n,s] x", "q = SplitToSequence(x)  y = SequenceAt(q, i0)",
     kUnchanged, "no-scalar"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
