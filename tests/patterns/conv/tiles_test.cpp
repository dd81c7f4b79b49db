#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

const Target kCpu = *find_target("onnxruntime-cpu");

/// `conv` computes `c`. A sum of a thousand random products is scaled to about 1, as in a trained
/// layer.
Rewritten in_tiles(const char* inputs, const std::string& conv, std::vector<AxisSizes> sizes,
                   const Target& target = kCpu) {
  const std::string body = "<float gain = {0.03}> " + conv + "  y = Mul(c, gain)";
  return rewrite("conv-in-tiles", graph_text({.inputs = inputs, .body = body}),
                 {.target = target, .sizes = std::move(sizes), .max_growth_bytes = 1 << 22});
}

// clang-format off
TEST_CASE("conv-in-tiles replaces a Conv that always has enough tiles", "[conv]") {
  const auto replaces = [](const char* inputs, const char* conv) {
    return in_tiles(inputs, conv, {{{"n", 2}}}).count("Conv|If") == 0;
  };
  CHECK(replaces("float[n,128,41,42] x, float[130,128,3,3] w_, float[130] w_b",
                 "c = Conv<pads=[1,0,2,1]>(x, w_, w_b)"));
  CHECK(replaces("float[n,128,43,49] x, float[128,128,3,3] w_",
                 "c = Conv<pads=[2,3,2,3], dilations=[2,3]>(x, w_)"));
  CHECK(replaces("float[n,256,300] x, float[256,256,3] w_", "c = Conv(x, w_)"));
  CHECK(replaces("float[n,128,700] x, float[128,128,7] w_", "c = Conv<pads=[18,0], dilations=[3]>(x, w_)"));
  CHECK(replaces("float[n,128,410] x, float[128,128,11] w_", "c = Conv<pads=[25,25], dilations=[5]>(x, w_)"));
  CHECK(replaces("float[n,128,410] x, float[128,128,6] w_", R"(c = Conv<auto_pad="SAME_LOWER">(x, w_))"));
  CHECK(replaces("float[n,128,410] x, float[128,128,6] w_", R"(c = Conv<auto_pad="SAME_UPPER">(x, w_))"));
}

TEST_CASE("conv-in-tiles keeps the Conv for small feeds, once", "[conv]") {
  const Rewritten result = in_tiles("float[n,128,t] x, float[128,128,5] w_", "c = Conv<pads=[2,2]>(x, w_)",
                                    {{{"n", 1}, {"t", 1}}, {{"n", 3}, {"t", 401}}});
  CHECK(result.count("If") == 1);
  CHECK(result.count("Conv") == 1);
  CHECK(result.count("Scan") == 1);
  // The transformed weights would fit, and are still left to the runtime.
  CHECK(result.count("MatMul") == 4);
}

TEST_CASE("conv-in-tiles reaches into the model's own branches", "[conv]") {
  CHECK(in_tiles("float[1,128,410] x, bool flag, float[128,128,5] w_", R"(c = If(flag) <
      then_branch = a () => (float[] p) { p = Conv<pads=[2,2]>(x, w_) },
      else_branch = b () => (float[] q) { q = Neg(x) }>)", {{}, {}}).count("Conv") == 0);
}

TEST_CASE("conv-in-tiles is not for a target that may have an accelerator", "[conv]") {
  CHECK(in_tiles("float[n,128,t] x, float[128,128,5] w_", "c = Conv<pads=[2,2]>(x, w_)", {{}},
                 Target::OnnxRuntime).ops() == "Conv Mul");
}

TEST_CASE("conv-in-tiles declines", "[conv]") {
  const auto declines = [](const char* what, const char* inputs, const char* conv, const char* code) {
    return Example{.what = what, .inputs = inputs, .body = conv, .ops = kUnchanged, .declined = code,
                   .target = kCpu, .execute = false};
  };
  const char* image = "float[n,128,48,48] x, float[128,128,3,3] w_";
  const char* plain = "y = Conv(x, w_)";
  check_examples("conv-in-tiles", {
    declines("strides", image, "y = Conv<strides=[1,2]>(x, w_)", "other-window"),
    declines("groups", "float[n,256,32,32] x, float[128,128,3,3] w_", "y = Conv<group=2>(x, w_)", "other-window"),
    declines("5x5 taps", "float[n,128,40,40] x, float[128,128,5,5] w_", plain, "other-window"),
    declines("few outputs", "float[n,128,32,32] x, float[64,128,3,3] w_", plain, "few-channels"),
    declines("a short line", "float[n,128,900] x, float[128,128,3] w_", plain, "few-channels"),
    declines("a small image", "float[n,128,14,14] x, float[128,128,3,3] w_", plain, "few-tiles"),
    declines("an image that is halved first", "float[n,128,h,w] z, float[128,128,3,3] w_",
             "x = MaxPool<kernel_shape=[2,2], strides=[2,2]>(z)  y = Conv(x, w_)", "few-tiles"),
    declines("a wide dilation", image, "y = Conv<dilations=[16,16], pads=[16,16,16,16]>(x, w_)", "few-tiles"),
    declines("large weights", "float[n,512,32,32] x, float[640,512,3,3] w_", plain, "much-memory"),
    declines("weights that only long feeds would use", "float[n,512,t] x, float[512,512,3] w_", plain, "much-memory"),
    declines("a very long filter", "float[n,1,t] x, float[2,1,65536] w_", plain, "few-channels"),
    {.what = "no room", .inputs = image, .body = plain, .ops = kUnchanged, .declined = "too-large",
     .target = kCpu, .max_growth_bytes = 0, .execute = false},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
