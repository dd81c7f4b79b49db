#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

const std::string kSqueeze = R"(t = Shape<start=2>(x)  c = Equal(t, i1)
    s = If<then_branch = a () => (float[] p) { p = Squeeze(x, i2) },
           else_branch = b () => (float[] q) { q = Identity(x) }>(c) )";

// clang-format off
TEST_CASE("failing-branch", "[control-flow]") {
  const auto cleaned = [](const std::string& rest) {
    const Example example{.inputs = "float[n,4,t] x, float[1,2,4] w_, float[1,2,2] w_r",
                          .body = kSqueeze + rest};
    return rewrite("failing-branch", graph_text(example), {.sizes = {{{"t", 1}}}});
  };
  const std::string layer = "u = Unsqueeze(v, i0)  y = RNN<hidden_size=2>(u, w_, w_r)";
  CHECK(cleaned("v = Relu(s)  " + layer).ops() == "Squeeze Relu Unsqueeze RNN");
  // As TorchScript asks whether there is a batch axis.
  CHECK(cleaned(R"(d = Shape(s)  r = Size(d)  e = Equal(r, at2)  f = Not(e)
      v = If<then_branch = g () => (float[] h) { h = Unsqueeze(s, i0) },
             else_branch = j () => (float[] k) { k = Identity(s) }>(f) )" + layer)
            .applied("failing-branch") == 1);
  const Example row{.inputs = "float[n,4] x, float[4,2] w_", .body = R"(t = Shape<end=1>(x)  c = Equal(t, i1)
      s = If<then_branch = a () => (float[] p) { p = Squeeze(x, i0) },
             else_branch = b () => (float[] q) { q = Neg(x) }>(c)  y = Gemm(s, w_))"};
  CHECK(rewrite("failing-branch", graph_text(row), {.execute = false}).count("If") == 1);
  CHECK(cleaned("y = Relu(s)").declined("failing-branch") == "both-may-run");
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
