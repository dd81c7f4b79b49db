#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("conv-as-2d", "[conv]") {
  const char* dense = "float[n,16,t] x, float[32,16,3] w_";
  const std::string conv = R"(y = Conv<auto_pad="SAME_LOWER", strides=[2]>(x, w_))";
  check_examples("conv-as-2d", {
    {"depthwise, with its activation", "float[n,16,t] x, float[16,1,3] w_, float[16] w_b",
     "c = Conv<group=16, pads=[4,0], dilations=[2]>(x, w_, w_b)  y = Relu(c)",
     "Unsqueeze Conv Relu Squeeze"},
    {"dense", dense, conv, kUnchanged, "no-faster"},
    {.what = "dense, where that was found faster", .inputs = dense, .body = conv,
     .ops = "Unsqueeze Conv Squeeze",
     .target = Target::OnnxRuntime.preferring("dense-conv-as-2d", true)},
    {"few channels", "float[n,4,t] x, float[4,1,3] w_", "y = Conv<group=4, pads=[1,1]>(x, w_)",
     kUnchanged, "part-blocks"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
