#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("gemm", "[matmul]") {
  check_examples("gemm", {
    {"a bias", "float[n,4] x, float[4,3] w_, float[3] w_b",
     "p = MatMul(x, w_)  y = Add(w_b, p)", "Gemm"},
    {"Transposes and a residual", "float[4,n] x, float[3,4] v, float[n,3] z",
     "a = Transpose(x)  b = Transpose(v)  p = MatMul(a, b)  y = Add(p, z)", "Gemm"},
    {"a scaled product", "float[n,4] x, float[3,4] v",
     "p = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, v)  y = Add(p, one)", "Gemm"},
    {"three axes", "float[n,2,4] x, float[4,3] w_",
     "p = MatMul(x, w_)  y = Add(p, one)", "MatMul Add"},
    {"the addend widens", "float[1,4] x, float[4,3] w_, float[n,3] z",
     "p = MatMul(x, w_)  y = Add(p, z)", kUnchanged, "broadcasts"},
    {"a sum over perhaps nothing", "float[3,n] x, float[n,3] z",
     "p = MatMul(x, z)  y = Add(p, one)", kUnchanged, "may-be-empty"},
    {"quantized", "float[n,2] x",
     "<int8[2,2] k = {1,2,3,4}> w = DequantizeLinear(k, half)  p = MatMul(x, w)  "
     "y = Add(p, one)", kUnchanged, "quantized"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
