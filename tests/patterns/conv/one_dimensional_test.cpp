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
    {"a few frames, of channels that fill no block", "float[n,9,4] x, float[66,9,3] w_, float[66] w_b",
     "y = Conv<pads=[1,1]>(x, w_, w_b)", "Unsqueeze Pad Conv Squeeze"},
    {"a long stride", "float[n,1,t] x, float[64,1,2] w_", "y = Conv<strides=[64], pads=[1,1]>(x, w_)",
     "Unsqueeze Conv Squeeze"},
    {"many frames", "float[n,16,t] x, float[64,16,3] w_", conv, kUnchanged, "no-faster"},
    {"a few frames, and large weights", "float[n,256,4] x, float[256,256,3] w_", conv, kUnchanged, "no-faster"},
    {"few channels", "float[n,4,t] x, float[4,1,3] w_", "y = Conv<group=4, pads=[1,1]>(x, w_)",
     kUnchanged, "part-blocks"},
  });
}

TEST_CASE("conv-in-rows", "[conv]") {
  const std::string stage =
      "r = Tanh(x)  a = Conv<pads=[3,1], dilations=[2]>(r, w_)  s = Add(a, x)  t = Mul(s, half)  "
      "b = Conv<pads=[1,1]>(t, w_)  u = Tanh(b)  c = Conv<pads=[0,10], dilations=[5]>(u, w_)  "
      "v = Sigmoid(c)  y = Conv<pads=[1,1]>(v, w_1)";
  const std::string upsampled = "<int64[3] k = {1,1,64}> x = Tile(z, k)  ";
  const auto convs_in_rows = [&](const char* inputs, const std::string& body) {
    const Rewritten result = rewrite("conv-in-rows", graph_text({.inputs = inputs, .body = body}),
                                     {.sizes = {{{"t", 1}}, {{"t", 5}}}});
    return result.node("Conv").output()->rank() == 4;
  };
  CHECK(convs_in_rows("float[n,16,t] z, float[16,16,3] w_, float[1,16,3] w_1", upsampled + stage));
  CHECK(convs_in_rows("float[1,16,4099] x, float[16,16,3] w_, float[1,16,3] w_1", stage));

  const char* signal = "float[1,16,4096] x, float[16,16,3] w_, float[1,16,3] w_1";
  check_examples("conv-in-rows", {
    {"any length", "float[n,16,t] x, float[16,16,3] w_, float[1,16,3] w_1", stage, kUnchanged,
     "may-be-short"},
    {"one Conv", signal, "y = Conv<pads=[1,1]>(x, w_)", kUnchanged, "no-stage"},
    {"two results", signal, stage, kUnchanged, "no-stage", 18, "float[] y, float[] u"},
    {.what = "no room to copy a shared weight", .inputs = signal, .body = stage, .ops = kUnchanged,
     .declined = "no-stage too-large", .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
