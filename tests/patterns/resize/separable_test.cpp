#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kTable = "float[h,w] x, float[1,32,5,3] w_";

/// The table at the size of `x`.
std::string fitted(const std::string& attributes = "", const std::string& planes = "32") {
  return "<int64[2] k = {1," + planes + "}> s = Shape(x)  t = Concat<axis=0>(k, s)  " +
         R"(y = Resize<mode="cubic")" + attributes + R"(>(w_, "", "", t))";
}

// clang-format off
TEST_CASE("resize-by-products", "[resize]") {
  const char* products = "Shape Shape Concat Concat Resize Resize MatMul MatMul";
  check_examples("resize-by-products", {
    {"half pixels", kTable, fitted(), products},
    {"aligned corners", kTable, fitted(R"(, coordinate_transformation_mode="align_corners")"),
     products},
    {"antialiased", kTable, fitted(", antialias=1, exclude_outside=1"), products},
    {"scales", "float[h,w] x, float[1,32,5,3] w_",
     R"(<float[2] k = {1,1}> s = Shape(x)  f = Cast<to=1>(s)  t = Concat<axis=0>(k, f)  )"
     R"(y = Resize<mode="cubic">(w_, "", t))", kUnchanged, "not-separable"},
    {"few planes", "float[h,w] x, float[1,2,5,3] w_", fitted("", "2"), kUnchanged, "few-planes"},
    {.what = "no room", .inputs = kTable, .body = fitted(), .ops = kUnchanged,
     .declined = "too-large", .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
