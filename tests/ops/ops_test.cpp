#include <catch2/catch_test_macros.hpp>
#include <set>
#include <sstream>

#include "ops/pad.hpp"
#include "ops/quantization.hpp"
#include "ops/reduction.hpp"
#include "ops/resize.hpp"
#include "ops/slice.hpp"
#include "ops/traits.hpp"
#include "ops/window.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt::testing {
namespace {

/// A model whose last node reads `x`, an image of shape [3,2,8,8], and `k`, a computed list.
class Example {
 public:
  explicit Example(std::string_view nodes, int64_t opset = 18)
      : model_(parse_model(text("g (float[] x, int64[] k) => (float[] y) {}", nodes), opset)) {
    model_.graph().inputs()[0].value->shape = Dims{3, 2, 8, 8};
  }
  const Node& node() const { return *model_.graph().nodes().back(); }

 private:
  Model model_;
};

TEST_CASE("each operator stands in one row of the table", "[ops]") {
  std::istringstream names(operators_with(static_cast<Trait>(~uint64_t{0})));
  std::set<std::string> seen;
  for (std::string name; std::getline(names, name, '|');) {
    INFO(name);
    CHECK(seen.insert(name).second);
  }
  CHECK(operators_with(Trait::Adds | Trait::Scales, Trait::Commutes) == "Sub|Div");
}

TEST_CASE("some traits depend on the node", "[ops]") {
  CHECK(jumps_at_threshold(Example("{ y = Cast<to=7>(x) }").node()));
  CHECK(!jumps_at_threshold(Example("{ y = Cast<to=10>(x) }").node()));
  const Example resize("{ y = Resize(x, , , k) }");
  CHECK(!jumps_at_threshold(resize.node(), 0));
  CHECK(jumps_at_threshold(resize.node(), 3));
  CHECK(draws_random_numbers(Example("<bool on = {1}> { y = Dropout(x, , on) }").node()));
  CHECK(!draws_random_numbers(Example("<bool on = {0}> { y = Dropout(x, , on) }").node()));
  CHECK(ops::is_dequantized(
      Example("{ d = DequantizeLinear(k, x) y = Transpose(d) }").node().output()));
}

TEST_CASE("operands read alike as attributes and as inputs", "[ops]") {
  for (const Example& slice :
       {Example("{ y = Slice<starts=[1], ends=[-1], axes=[3]>(x) }", 9),
        Example("<int64[1] s = {1}, int64[1] e = {-1}> { y = Slice(x, s, e, e) }")}) {
    const auto [axis, start, end, step] = ops::ranges_of(slice.node()).value().at(0);
    CHECK(Ints{axis, start, end, step} == Ints{3, 1, -1, 1});
  }
  for (const Example& pad :
       {Example("{ y = Pad<pads=[0,0,0,1,0,0,0,2], value=5.0>(x) }", 9),
        Example(
            "<int64[2] p = {1,2}, float v = {5}, int64[1] a = {-1}> { y = Pad(x, p, v, a) }")}) {
    CHECK(ops::pad_of(pad.node())->spatial_amounts() == Ints{0, 1, 0, 2});
    CHECK(ops::pad_of(pad.node())->fill == 5);
  }
  for (const Example& resize : {Example("{ y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x) }", 7),
                                Example("<float[4] s = {1,1,2,2}> { y = Resize(x, s) }", 10),
                                Example("<float[4] s = {1,1,2,2}> { y = Resize(x, , s) }")}) {
    CHECK(ops::resize_of(resize.node())->scales == std::vector<double>{1, 1, 2, 2});
  }
}

TEST_CASE("defaults follow the opset", "[ops]") {
  CHECK(ops::normalized_axes_of(Example("{ y = Softmax(x) }", 11).node()) == ops::AxisSpan{1, 4});
  CHECK(ops::normalized_axes_of(Example("{ y = Softmax(x) }", 13).node()) == ops::AxisSpan{3, 4});
  CHECK(ops::reduction_of(Example("{ y = ReduceSum(x) }").node())->axes == Ints{0, 1, 2, 3});
  CHECK(ops::reduction_of(Example("{ y = ReduceSum<noop_with_empty_axes=1>(x) }").node())
            ->axes.empty());
  const Example pool(R"({ y = MaxPool<kernel_shape=[1,1], pads=[1,1,1,1], auto_pad="VALID">(x) })");
  CHECK(ops::window_of(pool.node())->is_pointwise());
}

TEST_CASE("what is unknown or invalid is absent", "[ops]") {
  const Example slice("<int64[1] a = {2}> { y = Slice(x, k, a, a) }");
  CHECK(!ops::slice_of(slice.node())->at(0).start);
  CHECK(!ops::ranges_of(slice.node()));
  CHECK(!ops::reduction_of(Example("{ y = ReduceSum(x, k) }").node()));
  const Example pool("{ y = MaxPool<kernel_shape=[2,2], strides=[2]>(x) }");
  CHECK(!ops::window_of(pool.node()));
  CHECK_THROWS_AS(ops::read_window(ops::Operands(pool.node())), Error);
}

}  // namespace
}  // namespace onnx_opt::testing
