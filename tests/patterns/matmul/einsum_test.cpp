#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
TEST_CASE("einsum", "[matmul]") {
  check_examples("einsum", {
    {"a batched product", "float[n,3,4] a, float[n,4,5] b",
     "y = Einsum<equation=\"bij,bjk->bik\">(a, b)", "MatMul"},
    {"attention scores", "float[n,s,2,4] a, float[n,t,2,4] b",
     "y = Einsum<equation=\"bqhd,bkhd->bhqk\">(a, b)", "Transpose Transpose MatMul"},
    {"attention values", "float[n,2,s,t] a, float[n,t,2,4] b",
     "y = Einsum<equation=\"bhqk,bkhd->bqhd\">(a, b)", "Transpose MatMul Transpose"},
    {"an ellipsis and no arrow", "float[n,2,3,4] a, float[2,4,5] b",
     "y = Einsum<equation=\"...ij, ...jk\">(a, b)", "MatMul"},
    {"a projection into heads", "float[n,s,4] a, float[4,2,3] w_",
     "y = Einsum<equation=\"bse,ehd->bshd\">(a, w_)", "MatMul Reshape"},
    {"the weight first", "float[n,s,4] a, float[3,4] w_",
     "y = Einsum<equation=\"oe,bse->bso\">(w_, a)", "MatMul"},
    {"a permutation", "float[n,3] a",
     "y = Einsum<equation=\"ij->ji\">(a)", "Transpose"},
    {"a diagonal", "float[3,3] a, float[3,3] b",
     "y = Einsum<equation=\"ii,ij->j\">(a, b)", kUnchanged, "not-a-product"},
    {"a sum within one operand", "float[2,3] a, float[3,4] b",
     "y = Einsum<equation=\"ij,jk->k\">(a, b)", kUnchanged, "not-a-product"},
    {.what = "a summed axis of size 1", .inputs = "float[2,1] a, float[3,4] b",
     .body = "y = Einsum<equation=\"ij,jk->ik\">(a, b)", .ops = kUnchanged,
     .declined = "may-broadcast", .execute = false},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
