#include <catch2/catch_test_macros.hpp>
#include <random>

#include "api/growth_limit.hpp"
#include "api/input_axes.hpp"
#include "api/requirements.hpp"
#include "api/shape_options.hpp"
#include "api/spelling.hpp"
#include "base/error.hpp"

namespace onnx_opt {
namespace {

std::string shapes_text(std::string_view source) {
  std::vector<std::string> parts;
  for (const InputShape& shape : parse_input_shapes(source)) {
    parts.push_back(shape.input + axes_text(shape.axes));
  }
  return join(parts, " | ");
}

TEST_CASE("every spelling of a shape means the same") {
  for (const char* source :
       {"x:1,3,224", "x:[1,3,224]", "x:1x3x224", "x:1X3X224", "x=1,3,224", "x[1,3,224]",
        "x:(1, 3, 224)", "x:(1,3,224,)", " x : [ 1 , 3 , 224 ] ", "x: 1, 3, 224", "x:1 3 224",
        "x:1,3,224,", "'x':1x3x224", "\"x\":[1x3x224]", "x:1,3,224\r\n"}) {
    CAPTURE(source);
    CHECK(shapes_text(source) == "x[1,3,224]");
  }
}

TEST_CASE("shapes may have awkward names, dynamic axes and neighbours") {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"input:0:1,3", "input:0[1,3]"},
      {"onnx::Gemm_0:4x8", "onnx::Gemm_0[4,8]"},
      {"input:0[1,3]", "input:0[1,3]"},
      {"x[0]:1,3", "x[0][1,3]"},
      {"'a, b':[2]", "a, b[2]"},
      {"0:1,3", "0[1,3]"},
      {"1,3", "[1,3]"},
      {"x:[]", "x[]"},
      {"x:0", "x[0]"},
      {"x:max_len,-1,?,None,3", "x[max_len,?,?,?,3]"},
      {"x:-1x3", "x[?,3]"},
      {"a:1x2,b:3x4", "a[1,2] | b[3,4]"},
      {"a:1,2 b:3,4", "a[1,2] | b[3,4]"},
      {"a[1,2];b[3]", "a[1,2] | b[3]"},
  };
  for (const auto& [source, expected] : cases) CHECK(shapes_text(source) == expected);
}

TEST_CASE("a shape that could be misread is refused") {
  for (const char* source : {"", "x", "x:", "x:1,,3", "x:1.5", "x:-2", "x:[1,3", "x:1,3]", "x:[1)",
                             "x:1x", "x:[1],2", "'x:1", "x:99999999999999999999", "x:1e3"}) {
    CAPTURE(source);
    CHECK_THROWS_AS(parse_input_shapes(source), Error);
  }
}

TEST_CASE("axis sizes") {
  const std::vector<AxisSize> expected{{"batch", 1}, {"past + 1", 0}};
  CHECK(parse_axis_sizes("batch=1,'past + 1'=0") == expected);
  CHECK(parse_axis_sizes("batch: 1 'past + 1' = 0") == expected);
  for (const char* source : {"", "batch", "=1", "batch=", "batch=-1", "batch=n", "batch=1,2"}) {
    CAPTURE(source);
    CHECK_THROWS_AS(parse_axis_sizes(source), Error);
  }
}

TEST_CASE("random shapes survive being printed and read") {
  std::mt19937 random(1);
  constexpr std::string_view kLetters = "ax0:=,;[]() .-";
  for (int round = 0; round < 500; ++round) {
    InputShape shape;
    for (unsigned i = 1 + (random() % 6); i > 0; --i) {
      shape.input += kLetters[random() % kLetters.size()];
    }
    for (unsigned i = random() % 4; i > 0; --i) shape.axes.push_back({.size = random() % 300});
    const std::string source = text("'{}':{}", shape.input, axes_text(shape.axes));
    CAPTURE(source);
    CHECK(parse_input_shapes(source) == std::vector{shape});
  }
}

TEST_CASE("growth limits") {
  CHECK(GrowthLimit{}.allowance(1000) == 100 + 16384);
  CHECK(parse_growth_limit("25%").allowance(1000) == 250 + 16384);
  CHECK(parse_growth_limit("0").allowance(1000) == 0);
  CHECK(parse_growth_limit("64 MB").allowance(1000) == 64'000'000);
  CHECK(parse_growth_limit("1.5KiB").allowance(1000) == 1536);
  CHECK(parse_growth_limit("unlimited").allowance(1000) > int64_t{1} << 50);
  for (const char* source : {"", "-1", "%", "1.2.3", "5 apples"}) {
    CHECK_THROWS_AS(parse_growth_limit(source), Error);
  }
}

TEST_CASE("requirements") {
  const Requirement most = parse_requirement("com.microsoft.Gelu <= 2");
  CHECK(most.kind == Requirement::Kind::AtMost);
  CHECK(most.op == "com.microsoft.Gelu");
  CHECK(most.count == 2);
  for (const char* source : {"", "Softmax", "=1", "Softmax=", "Softmax=-1", "Softmax<1"}) {
    CHECK_THROWS_AS(parse_requirement(source), Error);
  }
}

TEST_CASE("the nearest name is offered only when it is near") {
  const std::vector<std::string> known{"input_ids", "attention_mask", "batch_size"};
  CHECK(nearest_name("inptu_ids", known) == "input_ids");
  CHECK(nearest_name("AttentionMask", known) == "attention_mask");
  CHECK(nearest_name("batch", known) == "batch_size");
  CHECK(name_advice("pixels", known) == "Choose from input_ids, attention_mask, batch_size.");
}

}  // namespace
}  // namespace onnx_opt
