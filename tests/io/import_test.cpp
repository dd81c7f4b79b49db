#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/text.hpp"
#include "schema/checker.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string operators_of(const Model& model) {
  std::vector<std::string> ops;
  for (const Node* node : all_nodes(model.graph())) ops.push_back(node->full_op());
  return join(ops, " ");
}

constexpr std::string_view kCaller = R"(<ir_version: 10, opset_import: ["": 18, "local": 1]>
  g (float[2] x) => (float[2] y) { t = local.F <slope = 0.25> (x)  y = local.F(t) })";

std::string with_function(std::string_view body, int opset = 18) {
  return text(R"({} <domain: "local", opset_import: ["": {}, "local": 1]>
                 F <slope: float = 0.5> (a) => (b) {{ {} }})",
              kCaller, opset, body);
}

}  // namespace

TEST_CASE("nodes are sorted, counting what subgraphs read") {
  const Model model = parse_model(R"(
    g (float[2] x, bool c) => (float[2] y) {
      y = If(c) <then_branch = a () => (float[2] p) { p = Abs(r)  r = Exp(u) },
                 else_branch = b () => (float[2] q) { q = Sin(x) }>
      u = Relu(t)
      t = Neg(x)
    })");
  CHECK(operators_of(model) == "Neg Relu If Exp Abs Sin");
  CHECK(checker_objection(model, true) == std::nullopt);
}

TEST_CASE("every form of Constant becomes a constant") {
  const std::pair<std::string, Tensor> cases[] = {
      {"value = int8[2] {-1, 2}", Tensor::from_ints(DType::Int8, {2}, Ints{-1, 2})},
      {"value = uint32 {7}", Tensor::scalar(DType::UInt32, 7)},
      {"value = double {0.1}", Tensor::scalar(DType::Double, 0.1)},
      {"value = bool {2}", Tensor::scalar(DType::Bool, 1)},
      {"value_int = 3", Tensor::scalar(DType::Int64, 3)},
      {"value_ints = [3, 4]", Tensor::list({3, 4})},
      {"value_float = 0.5", Tensor::scalar(DType::Float, 0.5)},
      {"value_floats = [0.5]", Tensor::scalar(DType::Float, 0.5).reshaped({1})},
      {R"(value_string = "a")", Tensor::from_strings({}, {"a"})},
      {R"(value_strings = ["a", "b"])", Tensor::from_strings({2}, {"a", "b"})}};
  for (const auto& [attribute, expected] : cases) {
    CAPTURE(attribute);
    const Model model = parse_model(text("g () => (y) {{ y = Constant <{}> () }}", attribute));
    CHECK(model.graph().outputs()[0].value->constant == expected);
  }
}

TEST_CASE("an initializer that is an input is a constant in IR 3 and a default later") {
  const auto at = [](int ir_version) {
    return parse_model(text(R"(<ir_version: {}, opset_import: ["": 8]>
      g (float x, float w = {{2}}) => (float y) {{ y = Add(x, w) }})",
                            ir_version));
  };
  const Model old = at(3);
  CHECK(old.graph().inputs().size() == 1);
  CHECK(old.graph().constants().size() == 1);
  CHECK(checker_objection(old) == std::nullopt);

  const Model later = at(4);
  CHECK(later.graph().constants().empty());
  CHECK(later.graph().inputs()[1].default_value == Tensor::scalar(DType::Float, 2));
}

TEST_CASE("annotations give a custom operator's type and nothing else") {
  const Model model = parse_model(R"(
    g (float[2] x) => (float[2] y) <int32[9] t, float[9] u> { t = my.Op(x)  u = Neg(x)  y = Abs(u) })");
  const std::vector<Node*> nodes = model.graph().nodes();
  CHECK(nodes[0]->output()->dtype == DType::Int32);
  CHECK_FALSE(nodes[0]->output()->shape);
  CHECK(nodes[1]->output()->dtype == DType::Undefined);
  CHECK_THAT(print_model(model), !ContainsSubstring("[9]"));
}

TEST_CASE("local functions are inlined with their attributes and defaults") {
  // LeakyRelu means the same at opsets 16 and 18.
  for (const int opset : {18, 16}) {
    const Model model =
        parse_model(with_function("b = LeakyRelu <alpha: float = @slope> (a)", opset));
    REQUIRE(operators_of(model) == "LeakyRelu LeakyRelu");
    CHECK(model.graph().nodes()[0]->float_attr("alpha", 0) == 0.25);
    CHECK(model.graph().nodes()[1]->float_attr("alpha", 0) == 0.5);
    CHECK(model.opset("local") == 0);
  }
}

TEST_CASE("inlining copes with forwarded attributes, subgraphs and unusual results") {
  const Model model = parse_model(R"(<ir_version: 10, opset_import: ["": 18, "local": 1]>
    g (float[2] x, bool t) => (float[2] y, float[2] z) { y, z = local.Outer(x, t) }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <absent> (a, c, omitted) => (b, a, unused) {
      t = local.Inner <slope: float = @absent> (a)
      b = If(c) <then_branch = p () => (float[2] x) { x = Clip(t, omitted) },
                 else_branch = q () => (float[2] y) { y = local.Inner(t) }>
      unused = Neg(a)
    }
    <domain: "local", opset_import: ["": 18]>
    Inner <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) })");
  CHECK(operators_of(model) == "LeakyRelu If Clip LeakyRelu Neg Identity");
  CHECK(model.graph().nodes()[0]->float_attr("alpha", 0) == 0.5);
  CHECK(checker_objection(model, true) == std::nullopt);
}

TEST_CASE("a function stays if its operators mean something else in the model") {
  const Model model = parse_model(with_function("b = Softmax(a)", 11));
  CHECK(operators_of(model) == "local.F local.F");
  CHECK_THAT(print_model(model), ContainsSubstring("Softmax"));
}

TEST_CASE("faulty graphs are refused with their cause") {
  const std::pair<std::string, std::string> cases[] = {
      {"a = Add(x, y)  y = Neg(a)", "cycle"},
      {"y = Add(x, y)", "cycle"},
      {"y = Neg(z)", "undefined value 'z'"},
      {"z = Neg(x)", "output 'y' is undefined"},
      {"y = Neg(x)  y = Abs(x)", "'y' is defined twice"},
      {"x = Constant <value_int = 1> ()  y = Neg(x)", "'x' is defined twice"},
      {"y = Constant <value = float[3] {1, 2}> ()", "has 2 values"},
      {"y = Constant <value = float[4000000000,4000000000] {1}> ()", "impossible"},
      {"y = Constant()", "one attribute"}};
  for (const auto& [nodes, cause] : cases) {
    CHECK_THROWS_WITH(parse_model(text("g (float[2] x) => (float[2] y) {{ {} }}", nodes)),
                      ContainsSubstring(cause));
  }
  CHECK_THROWS_WITH(parse_model(with_function("b = local.F(a)")),
                    ContainsSubstring("calls itself"));
}

}  // namespace onnx_opt
