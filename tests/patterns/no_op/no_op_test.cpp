#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("no-op", "[no_op]") {
  check_examples("no-op", {
    {"Pad by nothing", "float[n,4] x",
     "<int64[4] p = {0,0,0,0}> y = Pad(x, p)", "Identity"},
    {"Pad that shifts", "float[n,4] x",
     "<int64[4] p = {0,1,0,-1}> y = Pad(x, p)", kUnchanged, "pads"},
    {"Slice of everything", "float[n,4] x",
     "y = Slice(x, i0, imax, i0)", "Identity"},
    {"Slice that reverses", "float[n,4] x",
     "<int64[1] low = {-9}> y = Slice(x, m1, low, i1, m1)", kUnchanged, "reverses"},
    {"Slice that may cut a dynamic axis", "float[n,4] x",
     "y = Slice(x, i0, i2, i0)", kUnchanged, "other-shape"},
    {"Gather of every position", "float[n,3] x",
     "<int64[3] k = {0,1,2}> y = Gather<axis=1>(x, k)", "Identity"},
    {"Gather that permutes", "float[n,3] x",
     "<int64[3] k = {0,2,1}> y = Gather<axis=1>(x, k)", kUnchanged, "other-positions"},
    {"Gather of a Range", "float[n,3] x",
     "s = Shape(x)  n = Gather(s, at0)  k = Range(at0, n, at1)  y = Gather(x, k)", "Identity"},
    {"ScatterND of every row", "float[2,3] x, float[2,3] u",
     "<int64[2,1] k = {0,1}> y = ScatterND(x, k, u)", "Identity"},
    {"ScatterND that adds", "float[2,3] x, float[2,3] u",
     "<int64[2,1] k = {0,1}> y = ScatterND<reduction=\"add\">(x, k, u)", kUnchanged, "combines"},
    {"Tile by ones", "float[n,4] x",
     "<int64[2] r = {1,1}> y = Tile(x, r)", "Identity"},
    {"mean of one element", "float[n,1] x",
     "y = ReduceMean(x, i1)", "Identity"},
    {"one part", "float[n,4] x",
     "a = Concat<axis=0>(x)  b = Sum(a)  y = Split<num_outputs=1>(b)", "Identity"},
    {"pool of one pixel", "float[n,2,4,4] x",
     "y = MaxPool<kernel_shape=[1,1]>(x)", "Identity"},
    {"strided pool", "float[n,2,4,4] x",
     "y = MaxPool<kernel_shape=[1,1], strides=[2,2]>(x)", kUnchanged, "has-window"},
    {"Resize by 1", "float[1,1,4,4] x",
     "<float[4] s = {1,1,1,1}> y = Resize(x, \"\", s)", "Identity"},
    {"Resize that keeps the shape but moves samples", "float[1,1,4,4] x",
     "<float[4] s = {1,1,1.2,1.2}> y = Resize<mode=\"linear\">(x, \"\", s)", kUnchanged, "scales"},
  });
}

TEST_CASE("dropout", "[no_op]") {
  check_examples("dropout", {
    {"inference", "float[n] x",
     "y, mask = Dropout(x, half)", "Identity"},
    {.what = "training", .inputs = "float[n] x",
     .body = "<bool on = {1}> y = Dropout(x, half, on)", .ops = kUnchanged, .declined = "training",
     .execute = false},
    {"its mask is read", "float[n] x",
     "d, mask = Dropout(x)  y = Where(mask, d, one)", kUnchanged, "mask-used"},
  });
}

TEST_CASE("unused-outputs", "[no_op]") {
  check_examples("unused-outputs", {
    {"indices of a pool", "float[n,2,4] x",
     "y, k = MaxPool<kernel_shape=[2]>(x)", "MaxPool"},
    {"indices that are read", "float[n,2,4] x",
     "p, k = MaxPool<kernel_shape=[2]>(x)  y = Cast<to=1>(k)", kUnchanged, "all-read"},
  });
}

TEST_CASE("zero-bias", "[no_op]") {
  check_examples("zero-bias", {
    {"Gemm", "float[n,2] x, float[2,2] w_",
     "y = Gemm(x, w_, zero)", "Gemm"},
    {"Gemm needs one before opset 11", "float[n,2] x, float[2,2] w_",
     "y = Gemm(x, w_, zero)", kUnchanged, "bias-required", 9},
  });
}

TEST_CASE("zero-state", "[no_op]") {
  const char* inputs = "float[s,n,4] x, float[1,12,4] w_, float[1,12,3] w_r, float[1,n,3] h";
  const std::string shape = "b = Shape<start=1, end=2>(x)  t = Concat<axis=0>(i2, b, i3)  ";
  const std::string lstm = "u = Slice(z, i0, i1)  y = LSTM<hidden_size=3>(x, w_, w_r, , , u, ";
  check_examples("zero-state", {
    {"both states", inputs, shape + "z = ConstantOfShape(t)  " + lstm + "u)", "LSTM"},
    {"one state", inputs, shape + "z = Expand(zero, t)  " + lstm + "h)", "LSTM", "not-zero"},
    {"ones", inputs, shape + "z = Expand(one, t)  " + lstm + "u)", kUnchanged, "not-zero"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
