#include "tests/patterns/rule_table.hpp"

#include <catch2/catch_test_macros.hpp>

namespace onnx_opt::testing {
namespace {

constexpr std::string_view kCommonConstants = R"(
  float zero = {0}, float half = {0.5}, float one = {1}, float two = {2}, float three = {3},
  float six = {6}, float eps = {0.01}, int64 at0 = {0}, int64 at1 = {1}, int64 at2 = {2},
  int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3}, int64[1] i4 = {4},
  int64[1] i5 = {5}, int64[1] i6 = {6}, int64[1] i7 = {7}, int64[1] i8 = {8}, int64[1] m1 = {-1},
  int64[1] m2 = {-2}, int64[1] imax = {9223372036854775807})";

}  // namespace

std::string graph_text(const Example& example) {
  std::string constants(kCommonConstants);
  std::string nodes = example.body;
  if (nodes.starts_with('<')) {
    const size_t end = nodes.find('>');
    constants += ", " + nodes.substr(1, end - 1);
    nodes.erase(0, end + 1);
  }
  return text("g ({}) => ({}) <{}> {{ {} }}", example.inputs, example.outputs, constants, nodes);
}

void check_examples(std::string_view rule, std::initializer_list<Example> examples) {
  for (const Example& example : examples) {
    DYNAMIC_SECTION(example.what) {
      const Rewritten result = rewrite(rule, graph_text(example),
                                       {.opset = example.opset,
                                        .target = example.target,
                                        .max_growth_bytes = example.max_growth_bytes,
                                        .execute = example.execute});
      if (example.ops == kUnchanged) {
        // Without a code, the row would pass whatever had stopped the rule.
        REQUIRE(!std::string_view(example.declined).empty());
        CHECK(result.applied(rule) == 0);
      } else {
        CHECK(result.ops() == example.ops);
      }
      CHECK(result.declined(rule) == example.declined);
    }
  }
}

}  // namespace onnx_opt::testing
