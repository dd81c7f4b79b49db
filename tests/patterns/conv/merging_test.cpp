#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("merge-linear on Convs", "[conv]") {
  check_examples("merge-linear", {
    {"Convs",
     "float[n,2,5,5] x, float[4,2,3,3] w_, float[4] w_b, float[3,4,1,1] w_2, float[3] w_c",
     "h = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w_, w_b)  y = Conv(h, w_2, w_c)", "Conv"},
    {"a padded 1x1 Conv", "float[n,2,5,5] x, float[4,2,3,3] w_, float[4] w_b, float[3,4,1,1] w_2",
     "h = Conv(x, w_, w_b)  y = Conv<pads=[1,1,1,1]>(h, w_2)", kUnchanged, "not-pointwise"},
  });
}

TEST_CASE("affine-into-conv", "[conv]") {
  check_examples("affine-into-conv", {
    {"a normalized image",
     "float[n,3,4,4] x, float[3,1,1] w_m, float[3,1,1] w_s, float[2,3,2,2] w_",
     "c = Sub(x, w_m)  s = Mul(c, w_s)  y = Conv(s, w_)", "Conv"},
    {"padding takes the scale but not the offset",
     "float[n,3,4,4] x, float[3,1,1] w_m, float[3,1,1] w_s, float[2,3,2,2] w_",
     "c = Sub(x, w_m)  s = Mul(c, w_s)  y = Conv<pads=[1,0,0,0]>(s, w_)", "Sub Conv", "padded"},
    {"the scale of a normalization over the channels",
     "float[n,3,4,4] x, float[3,1,1] w_s, float[2,3,2,2] w_",
     "p = ReduceSumSquare(x, i1)  r = Sqrt(p)  q = Div(x, r)  s = Mul(q, w_s)  y = Conv(s, w_)",
     "ReduceSumSquare Sqrt Div Conv"},
    {"a timestamp", "float[n,2,t] x, float[2,2,3] w_",
     "<float[2,1] mean = {20, 1.7e9}> c = Sub(x, mean)  y = Conv(c, w_)", kUnchanged, "large-offset"},
    {"a mean far beyond the spread", "float[n,2,t] x, float[2,2,3] w_",
     "<float[2,1] mean = {48.85, 2.35}, float[2,1] spread = {0.001, 0.002}> c = Sub(x, mean)  "
     "s = Div(c, spread)  y = Conv(s, w_)", "Sub Conv", "large-offset"},
    {"groups", "float[n,2,4,4] x, float[2,1,1] w_s, float[2,1,2,2] w_",
     "s = Mul(x, w_s)  y = Conv<group=2>(s, w_)", kUnchanged, "not-dense"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
