#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("merge-slices", "[slice]") {
  check_examples("merge-slices", {
    {"two axes", "float[n,8] x",
     "a = Slice(x, i1, imax, i0)  y = Slice(a, m1, i2, i1, m2)", "Slice"},
    {"one axis, with steps", "float[n,20] x",
     "a = Slice(x, i1, imax, i1, i2)  y = Slice(a, i1, m1, i1, i3)", "Slice"},
    {"a dynamic axis", "float[n,8] x",
     "a = Slice(x, i1, imax, i0)  y = Slice(a, i1, imax, i0)", "Slice"},
    {"attributes", "float[n,8] x",
     "a = Slice<starts=[1], ends=[7], axes=[1]>(x)  "
     "y = Slice<starts=[2], ends=[9], axes=[1]>(a)", "Slice", "", 9},
    {"the phases of an image", "float[n,8] x",
     "a = Slice(x, i0, imax, i0, i2)  b = Slice(a, i0, imax, i1, i2)  c = Slice(a, i1, imax, i1, i2)"
     "y = Add(b, c)", "Slice Slice Add"},
    {"halves of a shared Slice", "float[n,8] x",
     "a = Slice(x, i1, imax, i0)  b = Slice(a, i0, i4, i1)  c = Slice(a, i4, i8, i1)  y = Add(b, c)",
     kUnchanged, "shared"},
    {"the end of a dynamic axis", "float[n,8] x",
     "a = Slice(x, i1, imax, i0)  y = Slice(a, i0, m1, i0)", kUnchanged, "counts-from-end"},
    {"computed bounds", "float[n,8] x, int64[1] k",
     "a = Slice(x, k, imax, i1)  y = Slice(a, i1, i3, i1)", kUnchanged, "bounds-unknown"},
  });
}

TEST_CASE("slice-of-concat", "[slice]") {
  check_examples("slice-of-concat", {
    {"swapped halves", "float[n,4] a, float[n,4] b",
     "c = Concat<axis=1>(a, b)  p = Slice(c, i0, i4, i1)  q = Slice(c, i4, imax, m1)  "
     "y = Concat<axis=1>(q, p)", "Concat"},
    {"inside one part", "float[n,4] a, float[n,4] b",
     "c = Concat<axis=1>(a, b)  y = Slice(c, i5, i7, i1)", "Slice"},
    {"several parts", "float[n,2] a, float[n,2] b",
     "c = Concat<axis=1>(a, b, a)  y = Slice(c, i2, imax, i1)", "Concat"},
    {"the end of a cache", "float[n,4] a, float[2,4] b",
     "c = Concat<axis=0>(a, b)  y = Slice(c, m2, imax, i0)", "Identity"},
    {"Gather from a stack", "float[1,4] a, float[1,4] b",
     "c = Concat<axis=0>(a, b)  y = Gather(c, at1)", "Squeeze"},
    {"Split at the seams", "float[n,4] a, float[n,4] b",
     "c = Concat<axis=1>(a, b)  p, q = Split<axis=1, num_outputs=2>(c)  y = Sub(q, p)", "Sub"},
    {"across a seam", "float[n,4] a, float[n,4] b",
     "c = Concat<axis=1>(a, b)  y = Slice(c, i3, i7, i1)", kUnchanged, "crosses-parts"},
    {"a seam that is not known", "float[n,4] a, float[m,4] b",
     "c = Concat<axis=0>(a, b)  y = Slice(c, i0, i3, i0)", kUnchanged, "crosses-parts"},
    {"another axis", "float[4,4] a, float[4,4] b",
     "c = Concat<axis=1>(a, b)  y = Slice(c, i0, i4, i0)", kUnchanged, "other-axis"},
  });
}

TEST_CASE("gather-as-squeeze", "[slice]") {
  check_examples("gather-as-squeeze", {
    {"size 1", "float[n,1] x",
     "y = Gather<axis=1>(x, at0)", "Squeeze"},
    {"size 2", "float[n,2] x",
     "y = Gather<axis=1>(x, at0)", kUnchanged, "longer-axis"},
  });
}

TEST_CASE("gather-of-slice", "[slice]") {
  check_examples("gather-of-slice", {
    {"position embeddings", "float[4,2] w_, int64[1] n",
     "<int64[1,4] ids = {0,2,1,3}> k = Slice(ids, i0, n, i1)  y = Gather(w_, k)", "Slice"},
    {"more ids than rows", "float[2,2] w_, int64[1] n",
     "<int64[1,4] ids = {0,1,1,0}> k = Slice(ids, i0, n, i1)  y = Gather(w_, k)", kUnchanged,
     "table-grows"},
    {"an id that is never reached", "float[4,2] w_, int64[1] n",
     "<int64[1,4] ids = {0,2,1,9}> k = Slice(ids, i0, n, i1)  y = Gather(w_, k)", kUnchanged,
     "out-of-range"},
  });
}

TEST_CASE("split-as-slice", "[slice]") {
  check_examples("split-as-slice", {
    {"one part is read", "float[n,6] x",
     "a, y, c = Split<axis=1, num_outputs=3>(x)", "Slice"},
    {"two are", "float[n,6] x",
     "a, b, c = Split<axis=1, num_outputs=3>(x)  y = Add(a, c)", kUnchanged, "several-parts"},
  });
}

TEST_CASE("merge-concats", "[slice]") {
  check_examples("merge-concats", {
    {"nested", "float[n,2] a, float[n,3] b",
     "c = Concat<axis=1>(a, b)  d = Concat<axis=-1>(b, c)  y = Concat<axis=1>(d, a)", "Concat"},
    {"an empty input", "float[n,0] a, float[n,3] b",
     "y = Concat<axis=1>(a, b)", "Identity"},
    {"another axis", "float[2,2] a, float[4,3] b",
     "c = Concat<axis=0>(a, a)  y = Concat<axis=1>(c, b)", kUnchanged, "kept-apart"},
  });
}

TEST_CASE("concat-of-slices", "[slice]") {
  check_examples("concat-of-slices", {
    {"the whole", "float[n,8] x",
     "a = Slice(x, i0, i3, i1)  b = Slice(x, i3, imax, i1)  y = Concat<axis=1>(a, b)", "Identity"},
    {"a run", "float[n,8] x",
     "a = Slice(x, i1, i3, i1)  b = Slice(x, i3, i5, i1)  y = Concat<axis=1>(x, a, b)",
     "Slice Concat"},
    {"a Split", "float[n,8] x",
     "a, b = Split<axis=1, num_outputs=2>(x)  y = Concat<axis=1>(a, b)", "Identity"},
    {"swapped", "float[n,8] x",
     "a, b = Split<axis=1, num_outputs=2>(x)  y = Concat<axis=1>(b, a)",
     kUnchanged, "not-adjacent"},
    {"a Slice that is empty because it runs backwards", "float[n,8] x",
     "a = Slice(x, i0, i5, i1)  b = Slice(x, i5, i3, i1)  y = Concat<axis=1>(a, b)",
     kUnchanged, "not-adjacent"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
