#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/rule_table.hpp"

namespace onnx_opt::testing {
namespace {

constexpr const char* kInputs =
    "float[n,s,256] x, int64[n,s] mask, float[256,256] w_q, float[256,256] w_k, float[256,256] "
    "w_v, "
    "float[256,256] w_o, float[256] w_g";
const std::string kBias = "k = Sub(one, m)  bias = Mul(k, low)  masked = Add(scores, bias) ";

/// A block of attention and a dense layer, with the result `h`.
std::string encoder(const std::string& head, const std::string& masking = kBias,
                    const std::string& low = "-3.4e38") {
  return "<float low = {" + low +
         R"(}, float small = {0.001}, int64[2] axes = {1,2}, int64[4] heads = {0,0,2,128},
    int64[3] rows = {0,0,256}>
    z = Mul(x, small)  f = Cast<to=1>(mask)  m = Unsqueeze(f, axes)  column = Unsqueeze(f, i2)
    q0 = MatMul(z, w_q)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0,2,1,3]>(q1)
    k0 = MatMul(x, w_k)  k1 = Reshape(k0, heads)  kt = Transpose<perm=[0,2,3,1]>(k1)
    v0 = MatMul(z, w_v)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0,2,1,3]>(v1)
    scores = MatMul(q, kt) )" +
         masking + R"(p = Softmax(masked)  c0 = MatMul(p, v)
    c1 = Transpose<perm=[0,2,1,3]>(c0)  c = Reshape(c1, rows)  o = MatMul(c, w_o)  a = Add(o, z)
    h = LayerNormalization(a, w_g) )" +
         head;
}

/// How many products run on packed rows. The sequences are padded on the right, on the left, in the
/// middle and throughout, and the last mask is not binary.
int64_t packed_products(const std::string& body, const char* outputs = "float[] y",
                        const Target& target = Target::OnnxRuntime) {
  const Ints mask = {1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1, 2, 0};
  const Rewritten result =
      rewrite("skip-padded-rows", graph_text({.inputs = kInputs, .body = body, .outputs = outputs}),
              {.target = target,
               .sizes = {{{"n", 5}, {"s", 4}}},
               .feeds = {{"mask", Tensor::from_ints(DType::Int64, {5, 4}, mask)}}});
  int64_t count = 0;
  for (const Node* node : result.model.graph().nodes())
    count += node->is("MatMul") && node->output()->dim(0) == 1;
  return count;
}

// clang-format off
TEST_CASE("skip-padded-rows leaves padding out of every layer before masked pooling", "[matmul]") {
  CHECK(packed_products(encoder("t = Mul(h, column)  y = ReduceSum(t, i1)")) == 4);
  CHECK(packed_products(encoder("e = Equal(column, zero)  t = Where(e, low, h)  y = ReduceMax(t, i1)")) == 4);
  CHECK(packed_products(encoder("r = Unsqueeze(f, i1)  y = MatMul(r, h)")) == 4);
}

TEST_CASE("skip-padded-rows leaves out only keys and values where all rows are read", "[matmul]") {
  CHECK(packed_products(encoder("y = Identity(h)")) == 2);
  CHECK(packed_products(encoder("y = ReduceMean(h, i1)")) == 2);
  CHECK(packed_products(encoder("y = Identity(h)", "e = Equal(m, zero)  masked = Where(e, low, scores) ")) == 2);
}

TEST_CASE("skip-padded-rows keeps a position that is read although it is masked", "[matmul]") {
  const std::string layer = R"(g = Reshape(h, heads)  u = Transpose<perm=[0,2,1,3]>(g)
      ut = Transpose<perm=[0,2,3,1]>(g)  d = MatMul(u, ut)  d1 = Mul(d, small)  d2 = Add(d1, bias)
      p2 = Softmax(d2)  c2 = MatMul(p2, u)  c3 = Transpose<perm=[0,2,1,3]>(c2)
      c4 = Reshape(c3, rows) )";
  CHECK(packed_products(encoder(layer + "y = Gather<axis=1>(c4, at0)")) == 4);
  CHECK(packed_products(encoder(layer + "y = Slice(c4, m1, imax, i1)")) == 4);
  // The last layer is left for compute-selected.
  CHECK(packed_products(encoder("y = Gather<axis=1>(h, at0)")) == 2);
}

TEST_CASE("skip-padded-rows ignores the queries of padding under a causal mask", "[matmul]") {
  const std::string causal = R"(n = Shape<start=1>(mask)  t0 = Squeeze(n)  r0 = Range(at0, t0, at1)
      r1 = Unsqueeze(r0, i1)  past = LessOrEqual(r0, r1)  real = Cast<to=9>(m)  seen = And(past, real)
      bias = Where(seen, zero, low)  masked = Add(scores, bias) )";
  const std::string pooling = "t = Mul(h, column)  y = ReduceSum(t, i1)";
  CHECK(packed_products(encoder(pooling, causal)) == 4);
  CHECK(packed_products(encoder("y = Identity(h)", causal)) == 2);
  // The first row of the second sequence is padding that sees nothing, and is read.
  CHECK(packed_products(encoder("y = Gather<axis=1>(h, at0)", causal)) == 2);
}

TEST_CASE("skip-padded-rows keeps rows that may count", "[matmul]") {
  CHECK(packed_products(encoder("y = Identity(h)", kBias, "-10000")) == 0);
  // Under an earlier mask, a key that this one shows may weigh as little as those that it hides.
  CHECK(packed_products(encoder("y = Identity(h)",
      "e = Less(scores, zero)  first = Where(e, low, scores)  "
      "k = Sub(one, m)  bias = Mul(k, low)  masked = Add(first, bias) ")) == 0);
  // Dynamic quantization takes its range from all rows.
  CHECK(packed_products(encoder(R"(wide = Shape(w_o)  eight = ConstantOfShape<value = int8[1] {1}>(wide)
      d = com.microsoft.DynamicQuantizeMatMul(h, eight, small)  t = Mul(d, column)
      y = ReduceSum(t, i1))")) == 2);
  CHECK(packed_products(encoder("y = Identity(h)"), "float[] y, float[] kt, float[] v") == 0);
  CHECK(packed_products(encoder("y = Identity(h)"), "float[] y, float[] scores") == 1);
  CHECK(packed_products(encoder("y = Identity(h)"), "float[] y", Target::Onnx) == 0);
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
