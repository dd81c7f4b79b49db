#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

// clang-format off
std::string guarded(const std::string& logits, const char* rest = "y = MatMul(g, x)") {
  return R"(<float low = {-3e38}>  t = Transpose<perm=[0,2,1]>(x)
            scores = MatMul(x, t)  )" + logits +
         "  p = Softmax(logits)  nan = IsNaN(p)  g = Where(nan, zero, p)  " + rest;
}

TEST_CASE("nan-guard", "[softmax]") {
  const char* inputs = "float[8,s,4] x, bool[8,s,1] keep";
  check_examples("nan-guard", {
    {"no mask", inputs, guarded("logits = Mul(scores, half)"),
     "Transpose MatMul Mul Softmax MatMul"},
    {"a finite mask", inputs, guarded("m = Where(keep, zero, low)  logits = Add(scores, m)"),
     "Transpose MatMul Where Add Softmax MatMul"},
    {"rows that may be hidden", inputs,
     guarded("hidden = Log(zero)  m = Where(keep, zero, hidden)  logits = Add(scores, m)",
             "c = MatMul(g, x)  y = Transpose(c)"),
     "Transpose MatMul Where Add Softmax MatMul Transpose IsNaN Where"},
    {"a product over the other axis", inputs, guarded("logits = Neg(scores)", "y = MatMul(t, g)"),
     kUnchanged, "no-product"},
  });
}

TEST_CASE("mask-after-softmax", "[softmax]") {
  const char* inputs = "float[9,2,2] x, bool[9,1,2] hide";
  const std::string twice = "  p = Softmax(l)  g = Where(hide, zero, p)  ";
  const std::string low = "<float low = {-3e38}>  s = MatMul(x, x)  l = Where(hide, low, s)" + twice;
  check_examples("mask-after-softmax", {
    {"the same mask", inputs, low + "y = MatMul(g, x)",
     "MatMul Where Softmax Not MatMul Cast ReduceMax Cast Where"},
    {"a mask of the keys", inputs, "l = Where(hide, one, x)" + twice + "y = MatMul(g, x)",
     "Where Softmax Not Cast Transpose Mul MatMul"},
    {"a fill that scores can reach", "float[9,2,2] x, bool[9,2,2] hide",
     "<float far = {-1e4}>  s = MatMul(x, x)  l = Where(hide, far, s)" + twice + "y = MatMul(g, x)",
     kUnchanged, "may-have-weight"},
    {"an earlier mask", "float[9,2,2] x, bool[9,2,2] hide",
     "<float low = {-3e38}>  l = Where(hide, low, x)" + twice + "y = MatMul(g, x)", kUnchanged,
     "may-have-weight"},
    {"a product over the other axis", inputs, low + "y = MatMul(x, g)", kUnchanged, "no-product"},
  });
}

TEST_CASE("merge-fills", "[softmax]") {
  const char* inputs = "float[9,4] x, bool[9,4] a, bool[4] b";
  check_examples("merge-fills", {
    {"both keep", inputs, "u = Where(a, x, six)  v = Where(b, u, six)  y = Softmax(v)",
     "And Where Softmax"},
    {"one keeps and one hides", inputs, "u = Where(a, x, six)  v = Where(b, six, u)  y = Softmax(v)",
     "Not Or Where Softmax"},
    {"two numbers", inputs, "u = Where(a, x, two)  v = Where(b, u, six)  y = Softmax(v)",
     kUnchanged, "other-fill"},
  });
}

TEST_CASE("softmax", "[softmax]") {
  const char* inputs = "float[n,4,4] x";
  check_examples("softmax", {
    {"a middle axis", inputs, "e = Exp(x)  s = ReduceSum(e, i1)  y = Div(e, s)", "Softmax"},
    {"all axes", inputs, "e = Exp(x)  s = ReduceSum(e)  y = Div(e, s)", kUnchanged, "other-axes"},
    {"a middle axis before opset 13", inputs,
     "e = Exp(x)  s = ReduceSum<axes=[1]>(e)  y = Div(e, s)", kUnchanged, "other-axes", 12},
    {"the sum is read again", inputs,
     "e = Exp(x)  s = ReduceSum(e, i1)  p = Div(e, s)  y = Add(p, s)", kUnchanged, "shared"},
  });
}

TEST_CASE("softmax-shift", "[softmax]") {
  check_examples("softmax-shift", {
    {"the row's maximum", "float[n,4] x", "m = ReduceMax(x, m1)  d = Sub(x, m)  y = Softmax(d)",
     "Softmax"},
    {"the column's maximum", "float[n,4] x", "m = ReduceMax(x, i0)  d = Sub(x, m)  y = Softmax(d)",
     kUnchanged, "other-axes"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
