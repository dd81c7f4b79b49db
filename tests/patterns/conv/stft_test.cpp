#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kSignal = "float[n,40,1] x, float[10] w_";

// clang-format off
TEST_CASE("stft-as-conv", "[conv]") {
  const std::string stft = "y = STFT(x, at2, w_)";
  check_examples("stft-as-conv", {
    {"with a window", kSignal, stft, "Transpose Conv Transpose Reshape"},
    {"both sides of an odd length", kSignal,
     R"(<int64 k = {7}> y = STFT<onesided=0>(x, at2, "", k))", "Transpose Conv Transpose Reshape"},
    {"a complex signal", "float[n,40,2] x, float[10] w_", "y = STFT<onesided=0>(x, at2, w_)",
     kUnchanged, "not-real"},
    {"a window that is an input", "float[n,40,1] x, float[10] z", "y = STFT(x, at2, z)", kUnchanged,
     "not-constant"},
    {"long frames", "float[1,1024,1] x, float[1024] w_", stft, kUnchanged, "long-frames"},
    {.what = "no room", .inputs = kSignal, .body = stft, .ops = kUnchanged, .declined = "too-large",
     .max_growth_bytes = 0},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
