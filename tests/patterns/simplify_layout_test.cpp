#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

TEST_CASE("implicit-broadcast", "[simplify]") {
  // clang-format off
  check_examples("implicit-broadcast", {
    {"Expand", "float[n,4] x, float[4] z",
     "s = Shape(x)  e = Expand(z, s)  y = Add(x, e)", "Add"},
    {"ConstantOfShape", "float[n,4] x",
     "s = Shape(x)  e = ConstantOfShape<value=float[1] {3}>(s)  y = Mul(x, e)", "Mul"},
    {"leading axes", "float[n,4] x, float[4] z",
     "e = Unsqueeze(z, i0)  y = Sub(e, x)", "Sub"},
    {"batch of a MatMul", "float[3,2,4] x, float[1,4,2] z",
     "<int64[3] s = {3,4,2}> e = Expand(z, s)  y = MatMul(x, e)", "MatMul"},
    {"rows of a MatMul", "float[2,4] x, float[1,2] z",
     "<int64[2] s = {4,2}> e = Expand(z, s)  y = MatMul(x, e)", kUnchanged},
    {"an Expand to a batch that may be empty", "float[n,3,4] x, float[1,4,2] z",
     "b = Shape<end=1>(x)  s = Concat<axis=0>(b, i4, i2)  e = Expand(z, s)  y = MatMul(x, e)", kUnchanged},
    {"an Expand that sets the shape", "float[n,1] x, float[1] z",
     "e = Expand(z, i4)  y = Add(x, e)", kUnchanged},
    {"a trailing axis", "float[4,4] x, float[4] z",
     "e = Unsqueeze(z, i1)  y = Add(x, e)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("expand-last", "[simplify]") {
  // clang-format off
  check_examples("expand-last", {
    {"Expand", "int64[n,1] x",
     "e = Expand(x, i4)  f = Cast<to=1>(e)  y = Sub(one, f)", "Cast Sub Expand"},
    {"ConstantOfShape", "float[n,4] x",
     "s = Shape(x)  e = ConstantOfShape(s)  y = Add(e, two)", "Shape Expand"},
    {"another operand is computed", "float[n,1] x, float[n,1] z",
     "e = Expand(x, i4)  y = Add(e, z)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("merge-slices", "[simplify]") {
  // clang-format off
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
     kUnchanged},
    {"the end of a dynamic axis", "float[n,8] x",
     "a = Slice(x, i1, imax, i0)  y = Slice(a, i0, m1, i0)", kUnchanged, "counts-from-end"},
    {"computed bounds", "float[n,8] x, int64[1] k",
     "a = Slice(x, k, imax, i1)  y = Slice(a, i1, i3, i1)", kUnchanged, "bounds-unknown"},
  });
  // clang-format on
}

TEST_CASE("slice-of-concat", "[simplify]") {
  // clang-format off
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
     "c = Concat<axis=1>(a, b)  y = Slice(c, i0, i4, i0)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("gather-as-squeeze", "[simplify]") {
  // clang-format off
  check_examples("gather-as-squeeze", {
    {"size 1", "float[n,1] x",
     "y = Gather<axis=1>(x, at0)", "Squeeze"},
    {"size 2", "float[n,2] x",
     "y = Gather<axis=1>(x, at0)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("gather-of-slice", "[simplify]") {
  // clang-format off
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
  // clang-format on
}

TEST_CASE("split-as-slice", "[simplify]") {
  // clang-format off
  check_examples("split-as-slice", {
    {"one part is read", "float[n,6] x",
     "a, y, c = Split<axis=1, num_outputs=3>(x)", "Slice"},
    {"two are", "float[n,6] x",
     "a, b, c = Split<axis=1, num_outputs=3>(x)  y = Add(a, c)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("merge-concats", "[simplify]") {
  // clang-format off
  check_examples("merge-concats", {
    {"nested", "float[n,2] a, float[n,3] b",
     "c = Concat<axis=1>(a, b)  d = Concat<axis=-1>(b, c)  y = Concat<axis=1>(d, a)", "Concat"},
    {"an empty input", "float[n,0] a, float[n,3] b",
     "y = Concat<axis=1>(a, b)", "Identity"},
    {"another axis", "float[2,2] a, float[4,3] b",
     "c = Concat<axis=0>(a, a)  y = Concat<axis=1>(c, b)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("concat-of-slices", "[simplify]") {
  // clang-format off
  check_examples("concat-of-slices", {
    {"the whole", "float[n,8] x",
     "a = Slice(x, i0, i3, i1)  b = Slice(x, i3, imax, i1)  y = Concat<axis=1>(a, b)", "Identity"},
    {"a run", "float[n,8] x",
     "a = Slice(x, i1, i3, i1)  b = Slice(x, i3, i5, i1)  y = Concat<axis=1>(x, a, b)",
     "Slice Concat"},
    {"a Split", "float[n,8] x",
     "a, b = Split<axis=1, num_outputs=2>(x)  y = Concat<axis=1>(a, b)", "Identity"},
    {"swapped", "float[n,8] x",
     "a, b = Split<axis=1, num_outputs=2>(x)  y = Concat<axis=1>(b, a)", kUnchanged},
    {"a Slice that is empty because it runs backwards", "float[n,8] x",
     "a = Slice(x, i0, i5, i1)  b = Slice(x, i5, i3, i1)  y = Concat<axis=1>(a, b)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("split-to-sequence", "[simplify]") {
  // clang-format off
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
  // clang-format on
}

TEST_CASE("known-sequence", "[simplify]") {
  // clang-format off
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
     kUnchanged},
  });
  // clang-format on
}

TEST_CASE("cancel-transposes", "[simplify]") {
  // clang-format off
  check_examples("cancel-transposes", {
    {"a gate and a bias", "float[n,3,4] x, float[3] w_",
     "t = Transpose<perm=[0,2,1]>(x)  b = Add(t, w_)  s = Sigmoid(b)  m = Mul(b, s)  "
     "y = Transpose<perm=[0,2,1]>(m)", "Add Sigmoid Mul"},
    {"Softmax and Concat", "float[n,3,4] x",
     "t = Transpose<perm=[1,2,0]>(x)  s = Softmax<axis=0>(t)  c = Concat<axis=1>(s, t)  "
     "y = Transpose<perm=[2,0,1]>(c)", "Softmax Concat"},
    {"permutations that merge", "float[n,3,4] x",
     "t = Transpose<perm=[1,2,0]>(x)  r = Relu(t)  y = Transpose<perm=[1,2,0]>(r)",
     "Transpose Relu"},
    {"two for one", "float[n,3] x, float[3,n] z",
     "t = Transpose(x)  a = Add(t, z)  y = Transpose(a)", "Transpose Add"},
    {"two for two", "float[n,3] x, float[3,n] z, bool[3,n] c",
     "t = Transpose(x)  a = Where(c, t, z)  y = Transpose(a)", kUnchanged, "no-gain"},
    {"an operand of lower rank", "float[n,3] x, float[n] z",
     "t = Transpose(x)  a = Add(t, z)  y = Transpose(a)", kUnchanged, "ranks-differ"},
    {"Softmax before opset 13", "float[n,3,4] x",
     "t = Transpose<perm=[0,2,1]>(x)  s = Softmax<axis=2>(t)  y = Transpose<perm=[0,2,1]>(s)",
     kUnchanged, "", 11},
  });
  // clang-format on
}

TEST_CASE("share-transpose", "[simplify]") {
  // clang-format off
  check_examples("share-transpose", {
    {"equal permutations", "float[n,3] x, float[n,3] z",
     "a = Transpose(x)  b = Transpose(z)  y = Sub(a, b)", "Sub Transpose"},
    {"different ones", "float[3,3,3] x",
     "a = Transpose(x)  b = Transpose<perm=[1,0,2]>(x)  y = Sub(a, b)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("keepdims", "[simplify]") {
  // clang-format off
  check_examples("keepdims", {
    {"Unsqueeze after a reduction", "float[n,3] x",
     "r = ReduceSum<keepdims=0>(x, i1)  y = Unsqueeze(r, i1)", "ReduceSum"},
    {"Squeeze after one", "float[n,3] x",
     "r = ReduceMax(x, i1)  y = Squeeze(r, i1)", "ReduceMax"},
    {"Unsqueeze after a Gather", "float[n,3] x",
     "r = Gather<axis=1>(x, at2)  y = Unsqueeze(r, i1)", "Gather"},
    {"another axis", "float[n,3] x",
     "r = ReduceSum<keepdims=0>(x, i1)  y = Unsqueeze(r, i0)", kUnchanged},
  });
  // clang-format on
}

TEST_CASE("einsum", "[simplify]") {
  // clang-format off
  check_examples("einsum", {
    {"a batched product", "float[n,3,4] a, float[n,4,5] b",
     "y = Einsum<equation=\"bij,bjk->bik\">(a, b)", "MatMul"},
    {"attention scores", "float[n,s,2,4] a, float[n,t,2,4] b",
     "y = Einsum<equation=\"bqhd,bkhd->bhqk\">(a, b)", "Transpose Transpose MatMul"},
    {"attention values", "float[n,2,s,t] a, float[n,t,2,4] b",
     "y = Einsum<equation=\"bhqk,bkhd->bqhd\">(a, b)", "Transpose MatMul Transpose"},
    {"an ellipsis and no arrow", "float[n,2,3,4] a, float[2,4,5] b",
     "y = Einsum<equation=\"...ij, ...jk\">(a, b)", "MatMul"},
    {"a projection into heads", "float[n,s,4] a, float[4,2,3] w_",
     "y = Einsum<equation=\"bse,ehd->bshd\">(a, w_)", "MatMul Reshape"},
    {"the weight first", "float[n,s,4] a, float[3,4] w_",
     "y = Einsum<equation=\"oe,bse->bso\">(w_, a)", "MatMul"},
    {"a permutation", "float[n,3] a",
     "y = Einsum<equation=\"ij->ji\">(a)", "Transpose"},
    {"a diagonal", "float[3,3] a, float[3,3] b",
     "y = Einsum<equation=\"ii,ij->j\">(a, b)", kUnchanged},
    {"a sum within one operand", "float[2,3] a, float[3,4] b",
     "y = Einsum<equation=\"ij,jk->k\">(a, b)", kUnchanged, "not-a-product"},
    {.what = "a summed axis of size 1", .inputs = "float[2,1] a, float[3,4] b",
     .body = "y = Einsum<equation=\"ij,jk->ik\">(a, b)", .ops = kUnchanged,
     .declined = "may-broadcast", .execute = false},
  });
  // clang-format on
}

}  // namespace
}  // namespace onnx_opt::testing
