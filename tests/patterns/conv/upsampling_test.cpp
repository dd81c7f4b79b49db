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
    {"interpolation", kImage, upsampling(R"(<mode="linear">)"), kUnchanged, "not-doubled"},
    {"rounding that shifts the pixels", kImage, upsampling(R"(<nearest_mode="floor">)"), kUnchanged, "not-doubled"},
    {"three times the size", kImage, R"(<float[4] k = {1,1,3,3}> r = Resize(x, "", k)  )" + kConv,
     kUnchanged, "not-doubled"},
    {"no padding", kImage, R"(<float[4] k = {1,1,2,2}> r = Resize(x, "", k)  y = Conv(r, w_))",
     kUnchanged, "other-window"},
    {"few channels", "float[n,4,3,3] x, float[2,4,3,3] w_, float[2] w_b", upsampling(), kUnchanged,
     "few-channels"},
    {.what = "no room", .inputs = kImage, .body = upsampling(), .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
}

TEST_CASE("conv-before-resize", "[conv]") {
  const char* image = "float[n,4,h,3] x, float[2,4,1,1] w_, float[2] w_b";
  const std::string conv = "y = Conv(r, w_, w_b)";
  const std::string doubling = R"(<float[4] k = {1,1,2,2}> r = Resize<mode="cubic">(x, "", k)  )";
  check_examples("conv-before-resize", {
    {"by scales", image, doubling + conv, "Conv Resize"},
    {"by sizes", "float[1,4,2,3] x, float[2,4,1,1] w_, float[2] w_b",
     R"(<int64[4] k = {1,4,5,7}> r = Resize<mode="linear">(x, "", "", k)  )" + conv, "Conv Resize"},
    {"a smaller image", image, R"(<float[4] k = {1,1,1,0.5}> r = Resize(x, "", k)  )" + conv,
     kUnchanged, "not-enlarged"},
    {"a region that may lie outside", image,
     R"(<float[4] k = {1,1,2,2}, float[8] roi = {0,0,0,0,1,1,2,2}> )"
     R"(r = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, roi, k)  )" + conv,
     kUnchanged, "not-enlarged"},
    {"more outputs than inputs", "float[n,4,h,3] x, float[8,4,1,1] w_, float[8] w_b",
     doubling + conv, kUnchanged, "more-channels"},
  });
}

TEST_CASE("split-upsampled-conv", "[conv]") {
  const std::string pyramid =
      R"(<float[4] k = {1,1,2,2}, float[4] q = {1,1,4,4}> a = Resize(x, "", k)  )"
      R"(b = Resize(v, "", q)  r = Concat<axis=1>(a, z, b)  )";
  const char* wide = "float[n,32,2,4] x, float[n,32,1,2] v, float[n,3,4,8] z, "
                     "float[2,67,3,3] w_, float[2] w_b";
  check_examples("split-upsampled-conv,upsample-conv,conv-before-resize", {
    {"a feature pyramid", wide, pyramid + kConv, "Resize Concat Conv Conv DepthToSpace Slice Add"},
    {"a 1x1 Conv", "float[n,64,2,4] x, float[n,2,1,2] v, float[n,3,4,8] z, float[5,69,1,1] w_",
     pyramid + "y = Conv(r, w_)", "Resize Concat Conv Conv Resize Add"},
  });
  check_examples("split-upsampled-conv", {
    {"few channels", "float[n,2,2,4] x, float[n,2,1,2] v, float[n,3,4,8] z, "
     "float[2,7,3,3] w_, float[2] w_b", pyramid + kConv, kUnchanged, "few-channels"},
    {.what = "no room", .inputs = wide, .body = pyramid + kConv, .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
