#include "shape/analysis.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>

#include "base/text.hpp"
#include "ir/dim_terms.hpp"
#include "schema/text_format.hpp"
#include "tests/shape/claims.hpp"

namespace onnx_opt::testing {
namespace {

Model parse(std::string_view inputs, std::string_view nodes, int64_t opset = 18,
            std::string_view outputs = "float[] y") {
  constexpr std::string_view kConstants = R"(
    int64 at0 = {0}, int64 at1 = {1}, int64 at2 = {2}, int64[1] i0 = {0}, int64[1] i1 = {1},
    int64[1] i2 = {2}, int64[1] i4 = {4}, int64[1] m1 = {-1}, int64[1] m2 = {-2},
    int64[1] imax = {9223372036854775807}, int64[1] imin = {-9223372036854775807},
    float half = {0.5}, bool yes = {1})";
  return parse_model(text("g ({}) => ({}) <{}> {{ {} }}", inputs, outputs, kConstants, nodes),
                     opset);
}

/// "[n,4]", followed by " = [...]" if the elements are known.
std::string described(const Value& value) {
  if (!value.shape) return "?";
  return dims_text(*value.shape) + (value.elements ? " = " + dims_text(*value.elements) : "");
}

int64_t size_of(const std::string& axis) {
  return axis == "total" ? 8 : axis == "n" ? 3 : axis == "m" ? 5 : 6;
}

struct Row {
  const char* inputs;
  const char* nodes;
  const char* expected;
  int64_t opset = 18;
  bool execute = true;
};

void check_rows(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    DYNAMIC_SECTION(row.inputs << ": " << row.nodes) {
      Model model = parse(row.inputs, row.nodes, row.opset);
      ShapeAnalysis shapes(model);
      shapes.run();
      CHECK(described(*model.graph().outputs()[0].value) == row.expected);
      if (row.execute) CHECK(first_false_claim(model, zero_feeds(model, size_of)).empty());
    }
  }
}

// clang-format off
TEST_CASE("shapes of layout and indexing operators", "[shape]") {
  check_rows({
    {"float[n,m,4] x", "t = Concat<axis=0>(i0, m1, i2) y = Reshape(x, t)", "[n,2*m,2]"},
    {"float[n,m,4] x", "y = Flatten<axis=-1>(x)", "[n*m,4]"},
    {"float[n,1,4] x", "a = Squeeze(x, i1) y = Unsqueeze(a, m1)", "[n,4,1]"},
    {"float[n,1,4] x", "y = Squeeze(x)", "?"},
    {"float[n,m,4] x", "y = Transpose(x)", "[4,m,n]"},
    {"float[n,1] x, float[m] z", "s = Shape(z) y = Expand(x, s)", "[n,m]"},
    {"float[n] x", "y = Tile(x, i2)", "[2*n]"},
    {"float[n] x", "y = Slice(x, i0, imax)", "[n]"},
    {"float[n] x", "y = Slice(x, i0, i4)", "[min(4,n)]"},
    {"float[n] x", "y = Slice(x, i0, imax, i0, i2)", "[div(n+1,2)]"},
    {"float[n] x", "y = Slice(x, m1, imin, i0, m1)", "[n]"},
    {"float[9,n] x", "y = Slice<starts=[2], ends=[-1]>(x)", "[6,n]", 9},
    {"float[n,7] x", "a, y = Split<axis=1, num_outputs=2>(x)", "[n,3]"},
    {"float[n,4] x, float[m,4] z", "y = Concat<axis=0>(x, z, x)", "[2*n+m,4]"},
    {"float[9,4] x, int64[n,m] k", "y = Gather(x, k)", "[n,m,4]"},
    {"float[h,9,4] x, int64[w,m,1] k", "y = GatherND<batch_dims=1>(x, k)", "[w,m,4]"},
    {"float[n] x", "p = Concat<axis=0>(i4, m1) y = Pad(x, p)", "[n+3]"},
    {"float[n,m] x", "v, y = TopK(x, i2)", "[n,2]"},
    {"float[n,m] x", "y = NonZero(x)", "[2,y_dim1]"},
    {"float[n,6] x", "s = SplitToSequence<axis=1>(x, at2) y = SequenceAt(s, at1)", "[n,2]"},
  });
}

TEST_CASE("shapes of layers", "[shape]") {
  check_rows({
    {"float[n,m,4] x", "y = ReduceMean<keepdims=0>(x, i1)", "[n,4]"},
    {"float[n,m,4] x", "y = ReduceMean<axes=[0,2]>(x)", "[1,m,1]", 13},
    {"float[n,1,m,4] x, float[2,4,7] w", "y = MatMul(x, w)", "[n,2,m,7]"},
    {"float[4] x, float[n,4,m] w", "y = MatMul(x, w)", "[n,m]"},
    {"float[4,n] x, float[7,4] w", "y = Gemm<transA=1, transB=1>(x, w)", "[n,7]"},
    {"float[n,m,4] x, float[7,4] w", R"(y = Einsum<equation="...i,ji">(x, w))", "[n,m,7]"},
    {"float[n,2,h,m] x, float[8,2,3,3] w", "y = Conv<strides=[2,1], pads=[1,0,1,0]>(x, w)",
     "[n,8,div(h+1,2),m-2]"},
    {"float[n,2,h] x, float[2,8,4] w", "y = ConvTranspose<strides=[2], pads=[1,1]>(x, w)", "[n,8,2*h]"},
    {"float[n,2,h] x", "y = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x)", "[n,2,div(h+1,2)]"},
    {"float[n,h] x", "s = Constant<value_floats=[1.0,1.5]>() y = Resize(x, , s)", "[n,div(3*h,2)]"},
    {"float[m,n,4] x, float[1,8,4] w, float[1,8,2] r", "y = LSTM<hidden_size=2>(x, w, r)",
     "[m,1,n,2]", 18, false},
    {"float[n,m,8] x, float[n,2,h,4] p",
     "a, y, v = com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, , , , p, p)", "[n,2,m+h,4]"},
    {"float[n,m,8] x, float[8,12] w, float[12] b",
     "y = com.microsoft.Attention<num_heads=2>(x, w, b)", "[n,m,4]"},
    {"float[m,n,4] x, float[n,7,4] w",
     "y = com.microsoft.FusedMatMul<transBatchA=1, transB=1>(x, w)", "[n,m,7]"},
    {"float[n,8,1] x", "y = DFT<onesided=1>(x)", "[n,5,2]"},
    {"float[n,h,1] x, float[4] w", "y = STFT(x, at2, w)", "[n,div(h,2)-1,3,2]"},
    {"float[n,4] x", "y = Gather<axis=7>(x, at0)", "?", 18, false},
  });
}

TEST_CASE("elements of shape arithmetic", "[shape]") {
  check_rows({
    {"float[n,m,4] x", "y = Shape<start=-2>(x)", "[2] = [m,4]"},
    {"float[n,m,4] x", "s = Shape(x) y = ReduceProd<keepdims=0>(s)", "[] = [4*n*m]"},
    {"float[n,m,4] x", "s = Shape(x) y = Slice(s, m1, imin, i0, m2)", "[2] = [4,n]"},
    {"float[n,m] x", "s = Shape(x) d = Div(s, i2) y = Sub(s, d)", "[2] = [n-div(n,2),m-div(m,2)]"},
    {"float[n] x", "s = Shape(x) d = Sub(s, i4) y = Div(d, i2)", "[1]"},
    {"float[n] x", "s = Shape(x) t = Concat<axis=0>(s, m1) e = Equal(t, m1) y = Where(e, i1, t)",
     "[2] = [n,1]"},
    {"float[n] x", "s = Shape(x) y = Equal(s, i1)", "[1]"},
    {"float[n] x", "s = Shape(x) f = Cast<to=1>(s) h = Mul(f, half) c = Ceil(h) y = Cast<to=7>(c)",
     "[1] = [div(n+1,2)]"},
    {"float[n] x", "s = Shape(x) y = Cast<to=3>(s)", "[1]"},
    {"float[n] x", "s = Size(x) y = Range(at1, s, at1)", "[max(0,n-1)]"},
    {"float[n,m] x", "s = Shape(x) a = Unsqueeze(s, i0) b = Concat<axis=0>(a, a) y = Transpose(b)",
     "[2,2] = [n,n,m,m]"},
  });
}

TEST_CASE("what every successful run meets is learned", "[shape]") {
  check_rows({
    {"float[n,h] x, float[6,2] w", "a = MatMul(x, w) y = Concat<axis=1>(a, x)", "[n,8]"},
    {"float[n,h] x, float[m,w] z", "a = Concat<axis=0>(x, z) y = Concat<axis=1>(a, a)", "[n+m,2*h]"},
    {"float[n] x, float[m] p, float[total] mask",
     "k = Concat<axis=0>(p, x) s = Add(k, mask) r = MatMul(s, k) y = Mul(s, r)", "[n+m]"},
    {"float[n] x, float[9] table", "s = Shape(x) p = Slice(table, i0, s) a = Add(x, p) y = Concat<axis=0>(a, p)",
     "[2*n]"},
    {"float[h] x, float[w] z", "y = Add(x, z)", "[broadcast(h,w)]"},
    {"float[n] x, float[n] z", "y = Add(x, z)", "[n]"},
    {"float[n] x, float[n] z", "y = Concat<axis=0>(x, z)", "[n+n_2]"},
    {"float[h] x, float[6] w", "unused = MatMul(x, w) y = Relu(x)", "[h]"},
  });
}

TEST_CASE("shapes through subgraphs", "[shape]") {
  check_rows({
    {"float[n,4] x, bool c", R"(y = If(c) <
       then_branch = t () => (float[] a) { a = Relu(x) },
       else_branch = e () => (float[] b) { b = Concat<axis=1>(x, x) }>)", "[n,y_dim1]"},
    {"float[h] x, float[6] w, bool c", R"(r = If(c) <
       then_branch = t () => (float[] a) { a = MatMul(x, w) },
       else_branch = e () => (float[] b) { b = Identity(half) }> y = Mul(x, r))", "[h]"},
    {"float[n,4] x", R"(y = Loop(at2, yes, x) <
       body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
         d = Identity(c) w = Concat<axis=1>(v, v) }>)", "[n,y_dim1]"},
    {"float[n,4] x", R"(y = Loop(at2, yes) <
       body = b (int64 i, bool c) => (bool d, float[] w) { d = Identity(c) w = Relu(x) }>)",
     "[y_dim0,n,4]"},
    // A Concat takes an empty part of any width.
    {"float[n,w] x, int64 trips", R"(z = Loop(trips, yes) <
       body = b (int64 i, bool c) => (bool d, float[?] r) { d = Identity(c) r = ReduceSum<keepdims=0>(x, i0) }>
       e = Neg(z)  y = Concat<axis=0>(e, x))", "[n+z_dim0,y_dim1]"},
    {"float[4] s, float[n,4] x", R"(r, y = Scan(s, x) <num_scan_inputs = 1,
       body = b (float[] p, float[] q) => (float[] u, float[] v) { u = Add(p, q) v = Relu(u) }>)",
     "[n,4]"},
    // What a branch proves holds for its results, and for nothing else.
    {"float[n,4] x, float[n,4] z, bool c", R"(y = If(c) <
       then_branch = t () => (float[] a) { a = Concat<axis=1>(z, x) },
       else_branch = e () => (float[] b) { b = Concat<axis=1>(z, z) }>)", "[n_2,8]"},
    {"float[n] x, bool c", R"(r = If(c) <
       then_branch = t () => (float[] a) { a = Squeeze(x, i0) },
       else_branch = e () => (float[] b) { b = Identity(half) }> y = Mul(x, r))", "[n]"},
    {"float[n] x", R"(y = Loop(at0, yes, x) <
       body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
         d = Identity(c) s = Squeeze(v, i0) w = Mul(v, s) }>)", "[n]"},
  });
}
// clang-format on

TEST_CASE("a subgraph's facts describe outer values only inside it", "[shape]") {
  Model model = parse("float[n,m] x, float[n,m] z, bool c", R"(y = If(c) <
    then_branch = t () => (float[] a) { s = Add(x, z) a, i = TopK(s, i2) },
    else_branch = e () => (float[] b) { b = Identity(z) }>)");
  ShapeAnalysis shapes(model);
  const Value& z = *model.graph().inputs()[1].value;
  const Node& choice = *model.graph().nodes().back();
  for (int run = 0; run < 2; ++run) {
    shapes.run();
    {
      const ShapeAnalysis::Inside inside(shapes, *choice.graph_attr("then_branch"));
      CHECK(described(z) == "[n,m]");
      CHECK(provably_le(2, z.dim(1)));
    }
    const ShapeAnalysis::Inside inside(shapes, *choice.graph_attr("else_branch"));
    CHECK(described(z) == "[n_2,m_2]");
    for (const Dim& size : *model.graph().inputs()[0].value->shape) CHECK(!provably_le(1, size));
  }
  CHECK(shapes.assumptions().size() == 2);
}

TEST_CASE("the first node that cannot run is named", "[shape]") {
  const auto fault = [](const char* inputs, const char* nodes) -> std::string {
    Model model = parse(inputs, nodes);
    ShapeAnalysis shapes(model);
    shapes.run();
    return shapes.fault() ? shapes.fault()->node->op + ": " + shapes.fault()->reason : "";
  };
  CHECK(fault("float[n,3] x, float[4,2] w", "a = Relu(x) y = MatMul(a, w)") ==
        "MatMul: the sizes 3 and 4 must be equal");
  CHECK(fault("float[3] x, float[4] z", "y = Add(x, z)") == "Add: [3] and [4] do not broadcast");
  CHECK(fault("float[7] x", "t = Concat<axis=0>(m1, i2) y = Reshape(x, t)") ==
        "Reshape: 7 is no multiple of 2");
  CHECK(fault("float[2] x", "y = Gather(x, at2)") ==
        "Gather: it reads position 2 of an axis of size 2");
  CHECK(fault("float[1,1,2] x, float[1,1,3] w", "y = Conv(x, w)") ==
        "Conv: an axis of its result would have size 0");
  const char* image = "float[1,3,2,2] x, float[4] g, float[4,2] w";
  for (const char* node :
       {"y = MaxPool<kernel_shape=[5,5]>(x)", "y = BatchNormalization(x, g, g, g, g)",
        "y = InstanceNormalization(x, g, g)", "y = GroupNormalization<num_groups=2>(x, g, g)",
        "y = LayerNormalization(x, g)", "y = PRelu(x, g)", "y = Gemm<transA=1>(w, w, g)",
        "p = Concat<axis=0>(i0, i2) y = Pad<mode=\"reflect\">(x, p, , m1)"}) {
    CAPTURE(node);
    CHECK(!fault(image, node).empty());
  }
  CHECK(fault(image, "y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(x)").empty());
  CHECK(fault(image, "y = LayerNormalization<axis=2>(x, g)").empty());
  CHECK(fault("float[3] x, float[4] z", "dead = Add(x, z) y = Relu(x)").empty());
  CHECK(fault("float[0,3] x, float[2,4] z", "y = Concat<axis=0>(x, z)").empty());
  CHECK(fault("float[3] x, float[4] z, bool c", R"(y = If(c) <
    then_branch = t () => (float[] a) { a = Add(x, z) },
    else_branch = e () => (float[] b) { b = Identity(z) }>)")
            .empty());
}

TEST_CASE("a mask that is cut to the keys meets them", "[shape]") {
  Model model = parse("float[n] x, float[m] first, float[m] second", R"(
    mask = Concat<axis=0>(first, x) keys = Concat<axis=0>(second, x) length = Shape(keys)
    cut = Slice(mask, i0, length) y = Add(keys, cut))");
  ShapeAnalysis shapes(model);
  shapes.run();
  CHECK(described(*model.graph().outputs()[0].value) == "[n+m]");
}

TEST_CASE("axes of one name are assumed equal only where nothing proves it", "[shape]") {
  const auto analysed = [](const char* nodes, bool by_name, size_t assumptions) {
    Model model = parse("float[n,2] x, float[n,2] z", nodes);
    ShapeAnalysis shapes(model);
    shapes.run();
    CHECK(shapes.equal_only_by_name(model.graph().inputs()[1].value->dim(0)) == by_name);
    CHECK(shapes.assumptions().size() == assumptions);
  };
  analysed("y = Add(x, z)", true, 1);
  analysed("a = Add(x, z) y = Concat<axis=1>(a, x, z)", false, 0);
  analysed("y = Concat<axis=0>(x, z)", false, 0);
}

TEST_CASE("a computed Reshape size that could copy an axis is reported", "[shape]") {
  Model model =
      parse("float[n,m,4] x",
            "s = Shape<start=1, end=2>(x) t = Concat<axis=0>(m1, i1, s) y = Reshape(x, t)");
  ShapeAnalysis shapes(model);
  shapes.run();
  CHECK(described(*model.graph().outputs()[0].value) == "[4*n,1,m]");
  // The -1 has no solution at m = 0 unless an axis is copied, so this is no proof.
  CHECK(shapes.assumptions().size() == 1);
}

TEST_CASE("learned facts outlast the node that proved them", "[shape]") {
  Model model = parse("float[n,m] x", "a = NonZero(x) y, i = TopK(x, i2)");
  ShapeAnalysis shapes(model);
  shapes.run();
  Graph& graph = model.graph();
  Node& prover = *graph.nodes().back();
  graph.set_output(0, graph.nodes()[0]->output());
  graph.remove(prover);
  shapes.run();
  CHECK(provably_le(2, graph.inputs()[0].value->dim(1)));
  CHECK_FALSE(shapes.infer(*model.graph().nodes()[0]));
}

TEST_CASE("constraints tell which input sizes can run", "[shape]") {
  Model model = parse("float[n] x, float[7] table",
                      "s = Shape(x) p = Slice(table, i0, s) a = Add(x, p) "
                      "t = Concat<axis=0>(m1, i2) y = Reshape(a, t)");
  ShapeAnalysis shapes(model);
  shapes.run();
  const Dim n = model.graph().inputs()[0].value->dim(0);
  using Kind = SizeConstraint::Kind;
  CHECK(shapes.constraints() ==
        std::vector<SizeConstraint>{{Kind::AtMost, n, 7}, {Kind::Multiple, n, 2}});
}

TEST_CASE("outputs are declared with what is proved", "[shape]") {
  Model model = parse("float[n,4] x", "a = Relu(x) b = Concat<axis=0>(x, x) c = Relu(b)", 18,
                      "float[1,width] a, float[n,4] b, float[rows,4] c");
  ShapeAnalysis shapes(model);
  shapes.run();
  describe_outputs(model);
  const auto outputs = model.graph().outputs();
  CHECK(outputs[0].axes == std::vector<DeclaredAxis>{{.name = "n"}, {.size = 4}});
  CHECK(outputs[1].axes->front().name == "2*n");
  CHECK(outputs[2].axes->front().name == "rows");
}

TEST_CASE("the size of every Slice is right at every size of the axis", "[shape]") {
  const std::string bounds[] = {"i0", "i2", "m1", "m2", "imax", "imin", "s", "minus", "less"};
  for (const std::string& start : bounds) {
    for (const std::string& end : bounds) {
      for (const std::string step : {"i1", "i2", "m1", "m2"}) {
        Model model = parse("float[n] x", text("s = Shape(x) h = Div(s, i2) minus = Neg(h) "
                                               "less = Sub(s, i2) y = Slice(x, {}, {}, i0, {})",
                                               start, end, step));
        ShapeAnalysis shapes(model);
        shapes.run();
        std::string complaints;
        for (int64_t size = 0; size < 6; ++size) {
          complaints +=
              first_false_claim(model, zero_feeds(model, [&](const auto&) { return size; }));
        }
        CAPTURE(start, end, step, complaints);
        CHECK(complaints.empty());
      }
    }
  }
}

}  // namespace
}  // namespace onnx_opt::testing
