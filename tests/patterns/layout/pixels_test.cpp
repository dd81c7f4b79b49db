#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

std::string shuffle(const char* apart, const char* permutation, const char* joined) {
  return text(
      "<int64[6] a = {{{}}}, int64[4] b = {{{}}}> "
      "r = Reshape(x, a)  t = Transpose<perm=[{}]>(r)  y = Reshape(t, b)",
      apart, joined, permutation);
}

/// `c`, the phases of x in `order`, where `tr` is the top right one.
std::string phases(const char* order, const char* end = "99") {
  return text(R"(<int64[2] s0 = {{0,0}}, int64[2] s1 = {{0,1}}, int64[2] s2 = {{1,0}},
    int64[2] s3 = {{1,1}}, int64[2] e = {{{},99}}, int64[2] a = {{2,3}}, int64[2] k = {{2,2}}>
    tl = Slice(x, s0, e, a, k)  tr = Slice(x, s1, e, a, k)  bl = Slice(x, s2, e, a, k)
    br = Slice(x, s3, e, a, k)  c = Concat<axis=1>({})  )",
              end, order);
}

// clang-format off
TEST_CASE("pixel-shuffle", "[layout]") {
  const char* deep = "float[n,12,3,5] x";
  const char* wide = "float[n,3,6,10] x";
  const std::string by_channel = shuffle("0,3,2,2,3,5", "0,1,4,2,5,3", "0,3,6,10");
  check_examples("pixel-shuffle", {
    {"as in PyTorch", deep, by_channel, "DepthToSpace"},
    {"as in TensorFlow", deep, shuffle("0,2,2,3,3,5", "0,3,4,1,5,2", "0,3,6,10"), "DepthToSpace"},
    {"to depth", wide, shuffle("0,3,3,2,5,2", "0,3,5,1,2,4", "0,12,3,5"), "SpaceToDepth"},
    {"to depth as in PyTorch", wide, shuffle("0,3,3,2,5,2", "0,1,3,5,2,4", "0,12,3,5"),
     kUnchanged, "other-order"},
    {"rows and columns swapped", deep, shuffle("0,3,2,2,3,5", "0,1,4,3,5,2", "0,3,6,10"),
     kUnchanged, "other-order"},
    {"before DepthToSpace had a mode", deep, by_channel, kUnchanged, "other-order", 10},
    {"a Transpose that is read too", deep, by_channel, kUnchanged, "shared", 18,
     "float[] y, float[] t"},
    {"integers", "int32[n,12,3,5] x", by_channel, kUnchanged, "element-type", 18, "int32[] y"},
  });
}

TEST_CASE("phases-into-conv", "[layout]") {
  const char* inputs = "float[n,3,8,6] x, float[2,12,3,2] w_, float[2] w_b, float[2,6,1,1] w_g";
  const std::string conv = "y = Conv<pads=[1,0,2,1], strides=[1,2]>(c, w_, w_b)";
  check_examples("phases-into-conv", {
    {"columns first", inputs, phases("tl, bl, tr, br") + conv, "Conv"},
    {"any order", inputs, phases("br, tl, tr, bl") + conv, "Conv"},
    {"a phase twice", inputs, phases("tl, tl, tr, br") + conv, kUnchanged, "not-phases"},
    {"a part of the image", inputs, phases("tl, bl, tr, br", "6") + conv, kUnchanged, "not-phases"},
    {"phases that are read too", inputs, phases("tl, bl, tr, br") + conv, kUnchanged, "shared", 18,
     "float[] y, float[] c"},
    {"groups", inputs, phases("tl, bl, tr, br") + "y = Conv<group=2>(c, w_g)", kUnchanged,
     "not-plain"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
