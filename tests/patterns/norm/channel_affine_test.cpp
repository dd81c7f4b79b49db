#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("channel-affine", "[norm]") {
  check_examples("channel-affine", {
    {"an image", "float[n,3,2,2] x, float[3,1,1] w_g, float[3,1,1] w_b",
     "m = Mul(x, w_g)  y = Add(m, w_b)", "BatchNormalization"},
    {"a number between two blocked layers", "float[n,3,2,2] x, float[3,1,3,3] w_",
     "r = Relu(x)  a = Add(r, half)  y = Conv<group=3, pads=[1,1,1,1]>(a, w_)",
     "Relu BatchNormalization Conv"},
    {"the last axis", "float[n,3,3] x, float[3] w_g, float[3] w_b",
     "m = Mul(x, w_g)  y = Add(m, w_b)", kUnchanged, "not-per-channel"},
    {.what = "portable", .inputs = "float[n,3,2,2] x, float[3,1,1] w_g, float[3,1,1] w_b",
     .body = "m = Mul(x, w_g)  y = Add(m, w_b)", .ops = kUnchanged, .declined = "no-faster", .target = Target::Onnx},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
