#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kImage =
    "float[n,4,h,6] x, float[4,4,3,3] w_, float[4,4,1,1] w_1, float[4] w_b";
const std::string kWide = "a = Conv<pads=[1,1,1,1]>(x, w_, w_b)  ";

// clang-format off
TEST_CASE("parallel-convs", "[conv]") {
  check_examples("parallel-convs", {
    {"as RepVGG is trained", kImage,
     "<float[4] v = {0.2,1,2,3}> " + kWide + "b = Conv(x, w_1)  "
     "c = BatchNormalization(x, w_b, w_b, w_b, v)  s = Add(b, c)  y = Add(s, a)", "Conv"},
    {"other terms stay", kImage,
     kWide + "r = Relu(x)  m = Mul(x, three)  y = Sum(r, a, m, x)", "Relu Conv Add"},
    {"groups and the image itself", "float[n,4,t] x, float[4,2,3] w_",
     "a = Conv<group=2, pads=[2,0]>(x, w_)  y = Add(x, a)", "Conv"},
    {"strides", kImage,
     "a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w_)  b = Conv<strides=[2,2]>(x, w_1, w_b)  "
     "y = Add(b, a)", "Conv"},
    {"a dilated kernel within a large one", "float[n,2,h,6] x, float[2,1,5,5] w_, float[2,1,3,1] w_1",
     "a = Conv<group=2, pads=[2,2,2,2]>(x, w_)  "
     "b = Conv<group=2, pads=[2,0,2,0], dilations=[2,1]>(x, w_1)  y = Add(a, b)", "Conv"},
    {"taps that lie apart", kImage,
     kWide + "b = Conv<pads=[2,2,2,2], dilations=[2,2]>(x, w_)  y = Add(a, b)", kUnchanged,
     "other-window"},
    {"a result that is broadcast", "float[n,4,3,3] x, float[4,4,3,3] w_, float[4,4,1,1] w_1",
     "a = Conv(x, w_)  b = Conv(x, w_1)  y = Add(a, b)", kUnchanged, "other-window"},
    {.what = "no room to copy a shared weight", .inputs = kImage,
     .body = kWide + "s = Add(a, x)  y = Conv<pads=[1,1,1,1]>(s, w_)", .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
