#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/text.hpp"
#include "ops/traits.hpp"
#include "schema/checker.hpp"
#include "schema/inference.hpp"
#include "schema/operators.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

/// A model of the given nodes, whose input x is known to be float[2,3,4].
Model model_of(std::string_view nodes, int64_t opset = 18) {
  Model model = parse_model(text(R"(
    g (float[2,3,4] x, bool c) => (float[?,?,?] y) <bool no = {{0}}, float half = {{0.5}}> {{ {} }})",
                                 nodes),
                            opset);
  model.graph().inputs()[0].value->shape = Dims{2, 3, 4};
  return model;
}

const Node& last_node(const Model& model) { return *model.graph().nodes().back(); }

std::string operators_of(const Model& model) {
  std::vector<std::string> ops;
  for (const Node* node : all_nodes(model.graph())) ops.push_back(node->full_op());
  return join(ops, " ");
}

}  // namespace

TEST_CASE("known and deterministic operators") {
  struct Case {
    std::string nodes;
    bool known;
    bool deterministic;
  };
  const Case cases[] = {{"y = Relu(x)", true, true},
                        {"y = com.microsoft.FastGelu(x)", true, true},
                        {"y = Gelu(x)", false, false},  // It comes with opset 20.
                        {"y = my.Relu(x)", false, false},
                        {"y = RandomUniformLike(x)", true, false},
                        {"y = Dropout(x, half, no)", true, true},
                        {"y = Dropout(x, half, c)", true, false},
                        {R"(y = If(c) <then_branch = a () => (p) { p = Neg(x) },
                     else_branch = b () => (q) { q = Bernoulli(x) }>)",
                         true, false}};
  for (const auto& [nodes, known, deterministic] : cases) {
    CAPTURE(nodes);
    const Model model = model_of(nodes);
    CHECK(is_known_operator(last_node(model)) == known);
    CHECK(is_deterministic(last_node(model)) == deterministic);
  }
}

TEST_CASE("malformed nodes are refused with their cause") {
  const std::pair<std::string, std::string> cases[] = {
      {"y = Add(x)", "lacks its input 'B'"},
      {"y = Concat <axis = 0> (x, , x)", "lacks its input"},
      {"y = Relu(x, x)", "too many"},
      {"y = Cast(x)", "lacks the attribute 'to'"},
      {"y = Softmax <axis = 1.0> (x)", "wrong type"},
      {"y = MaxPool <kernel_shape = [2], strides = [0]> (x)", "impossible strides"},
      {"y = com.microsoft.FusedMatMul(x)", "lacks input 1"},
      {R"(y, z = If(c) <then_branch = a () => (p) { p = Neg(x) },
                        else_branch = b () => (q) { q = Abs(x) }>)",
       "needs a subgraph with 0 inputs and 2 outputs"}};
  for (const auto& [nodes, cause] : cases)
    CHECK_THROWS_WITH(require_well_formed(model_of(nodes)), ContainsSubstring(cause));
  CHECK_NOTHROW(require_well_formed(model_of("y = SimplifiedLayerNormalization(x, half)")));
}

TEST_CASE("the checker sees large weights without reading them") {
  const Model model = model_of("y = Add(x, half)");
  last_node(model).input(1)->constant = Tensor::allocate(DType::Float, {2, 3, 4000});
  CHECK(checker_objection(model) == std::nullopt);
  CHECK_THAT(checker_objection(model, true).value_or(""), ContainsSubstring("Incompatible"));
  CHECK_THAT(checker_objection(model_of("y = Gelu(x)")).value_or(""), ContainsSubstring("Gelu"));
}

TEST_CASE("inference gives types and sizes, and reads constants") {
  using Shape = std::vector<std::optional<Dim>>;
  const auto infer = [](std::string_view nodes) {
    return infer_types(last_node(model_of(nodes))).at(0);
  };
  CHECK(infer("y = ArgMax <axis = 1> (x)").dtype == DType::Int64);
  CHECK(infer("s = Constant <value_ints = [-1, 4]> ()  y = Reshape(x, s)").shape == Shape{6, 4});
  CHECK(infer("y = NonZero(x)").shape == Shape{3, std::nullopt});
  CHECK(infer("y = my.Op(x)").dtype == DType::Undefined);

  const InferredType mismatched = infer("y = MatMul(x, x)");
  CHECK(mismatched.dtype == DType::Float);
  CHECK_FALSE(mismatched.shape);
}

TEST_CASE("function bodies follow attributes, defaults and omitted operands") {
  const Tensor x = Tensor::zeros(DType::Float, {2, 3, 4});
  const auto body_of = [&](std::string_view nodes, const std::vector<Tensor>& inputs) {
    return function_body(last_node(model_of(nodes, 20)), inputs);
  };
  CHECK_THAT(operators_of(*body_of("y = Gelu(x)", {x})), ContainsSubstring("Erf"));
  CHECK_THAT(operators_of(*body_of(R"(y = Gelu <approximate = "tanh"> (x))", {x})),
             ContainsSubstring("Tanh"));
  CHECK(body_of("y = LeakyRelu(x)", {x})->graph().constants().size() == 2);
  CHECK_FALSE(body_of("y = MatMul(x, x)", {x, x}));

  const auto norm = body_of("y, , z = LayerNormalization(x, x)", {x, x});
  CHECK(norm->graph().inputs().size() == 2);
  CHECK(norm->graph().outputs().size() == 2);
}

TEST_CASE("conversion uses the shortest form that keeps the meaning") {
  struct Case {
    int64_t from;
    int64_t to;
    std::string nodes;
    std::string converted;
  };
  const Case cases[] = {{11, 17, "y = Softmax <axis = 2> (x)", "Softmax"},
                        {11, 17, "y = Hardmax(x)", "Flatten Hardmax Shape Reshape"},
                        {13, 11, "y = Softmax <axis = 1> (x)", "Transpose Softmax Transpose"},
                        {7, 23, "y = Upsample <scales = [1.0, 1.0, 2.0]> (x)", "Resize"},
                        {7, 17, "t = Neg(x)  y = Clip <min = 0.0> (t)", "Neg CastLike Clip"},
                        {6, 17, "y = Relu(x)", "Relu"},
                        {18, 17, "y, z = Split <axis = 1, num_outputs = 2> (x)", "Split"},
                        {14, 13, "y = HardSwish(x)", "HardSigmoid Mul"}};
  for (const auto& [from, to, nodes, expected] : cases) {
    CAPTURE(nodes);
    const Model converted = convert_opset(model_of(nodes, from), to);
    CHECK(converted.opset() == to);
    CHECK(operators_of(converted) == expected);
    CHECK(converted.graph().outputs()[0].value->name == "y");
    CHECK(checker_objection(converted, true) == std::nullopt);
  }
}

TEST_CASE("conversion refuses what the target cannot say") {
  const std::pair<std::string, std::string> cases[] = {
      {"y = MelWeightMatrix(x, x, x, x, x)", "does not exist"},
      {"s = Shape(x)  y = ReduceMax(x, s)", "would have to be a constant"},
      {"y = LpPool <kernel_shape = [2], ceil_mode = 1> (x)", "'ceil_mode' does not exist"},
      {"i = Constant <value = string {\"a\"}> ()  y = Where(i, i, i)", "does not take string"},
      {"y = ImageScaler(x)", "not a standard operator"}};
  for (const auto& [nodes, cause] : cases)
    CHECK_THROWS_WITH(convert_opset(model_of(nodes), 13), ContainsSubstring(cause));
}

}  // namespace onnx_opt
