#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kImage = "float[n,64,h,3] x, float[2,64,3,3] w_, float[2] w_b";
const std::string kConv = "y = Conv<pads=[1,1,1,1]>(r, w_, w_b)";

// clang-format off
/// A Resize with these attributes that doubles the image, and a padded 3x3 Conv.
std::string upsampling(const std::string& attributes = "") {
  return "<float[4] k = {1,1,2,2}> r = Resize" + attributes + R"((x, "", k)  )" + kConv;
}

TEST_CASE("upsample-conv", "[conv]") {
  check_examples("upsample-conv", {
    {"for ONNX Runtime", kImage, upsampling(), "Conv DepthToSpace Slice"},
    {.what = "portable", .inputs = kImage,
     .body = upsampling(R"(<coordinate_transformation_mode="asymmetric", nearest_mode="floor">)"),
     .ops = "Conv DepthToSpace Slice", .target = Target::Onnx},
    {"by sizes", "float[1,64,2,3] x, float[2,64,3,3] w_",
     R"(<int64[4] k = {1,64,4,6}> r = Resize(x, "", "", k)  y = Conv<auto_pad="SAME_UPPER">(r, w_))",
     "ConvTranspose", "", 22},
    {"interpolation", kImage, upsampling(R"(<mode="linear">)"), kUnchanged},
    {"rounding that shifts the pixels", kImage, upsampling(R"(<nearest_mode="floor">)"), kUnchanged},
    {"three times the size", kImage, R"(<float[4] k = {1,1,3,3}> r = Resize(x, "", k)  )" + kConv,
     kUnchanged},
    {"no padding", kImage, R"(<float[4] k = {1,1,2,2}> r = Resize(x, "", k)  y = Conv(r, w_))",
     kUnchanged},
    {"few channels", "float[n,4,3,3] x, float[2,4,3,3] w_, float[2] w_b", upsampling(), kUnchanged,
     "few-channels"},
    {.what = "no room", .inputs = kImage, .body = upsampling(), .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
