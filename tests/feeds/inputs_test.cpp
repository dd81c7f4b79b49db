#include "feeds/inputs.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <set>

#include "base/text.hpp"
#include "schema/text_format.hpp"
#include "verify/trials.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

/// The feeds of each trial on which the graph ran.
std::vector<NamedTensors> feeds_for(const std::string& graph, const InputOptions& options = {}) {
  const Model model = parse_model(graph);
  const Trials result = run_trials(model, {.inputs = options});
  INFO(result.problem);
  REQUIRE(result.trials.size() >= 2);
  std::vector<NamedTensors> feeds;
  for (const Trial& trial : result.trials) feeds.push_back(trial.feeds);
  return feeds;
}

std::set<double> values_in(const std::vector<NamedTensors>& trials, size_t input) {
  std::set<double> values;
  for (const NamedTensors& feeds : trials) {
    for (const double value : feeds[input].tensor.to_doubles()) values.insert(value);
  }
  return values;
}

/// One head of attention after a cache, with the given names for the three lengths.
std::string decoder(std::string_view tokens, std::string_view cache, std::string_view mask) {
  return text(R"(
    g (float[b,{},4] a, float[b,{},4] c, int64[b,{}] m) => (float[?,?,4] y)
      <int64[1] one = {{1}}, float kept = {{1}}, float low = {{-3e38}}> {{
      keys = Concat<axis = 1>(c, a)
      turned = Transpose<perm = [0, 2, 1]>(keys)
      scores = MatMul(a, turned)
      wide = Unsqueeze(m, one)
      real = Cast<to = 1>(wide)
      hidden = Sub(kept, real)
      bias = Mul(hidden, low)
      masked = Add(scores, bias)
      p = Softmax(masked)
      y = MatMul(p, keys)
    }})",
              tokens, cache, mask);
}

}  // namespace

TEST_CASE("a mask is as long as the cache and the new tokens, whatever the axes are called") {
  for (const std::string& graph :
       {decoder("seq", "past", "total"), decoder("n", "n", "n"), decoder("?", "?", "?")}) {
    INFO(graph);
    std::set<int64_t> caches;
    std::set<int64_t> batches;
    for (const NamedTensors& feeds : feeds_for(graph)) {
      CHECK(feeds[2].tensor.dim(1) == feeds[0].tensor.dim(1) + feeds[1].tensor.dim(1));
      caches.insert(feeds[1].tensor.dim(1));
      batches.insert(feeds[0].tensor.dim(0));
    }
    CHECK(caches.contains(0));
    CHECK(caches.size() > 1);
    CHECK(batches.contains(1));
    CHECK(batches.size() > 1);
  }
}

TEST_CASE("a mask has padding on the right and on the left") {
  const auto trials = feeds_for(decoder("seq", "past", "total"));
  CHECK(trials[0][2].tensor.to_ints() == Ints{1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1});
  CHECK(values_in(trials, 2) == std::set<double>{0, 1, 2});
}

TEST_CASE("integers that reach a Softmax by any way but a product are a mask") {
  for (const std::string_view way :
       {"bias = ScatterElements<axis = 2>(real, i, real)",
        "code = QuantizeLinear(real, step) bias = DequantizeLinear(code, step)",
        "bias = CumSum(real, last)"}) {
    INFO(way);
    const auto trials = feeds_for(text(R"(
      g (float[b,s,s] q, int64[b,1,s] m, int64[b,1,s] i) => (float[b,s,s] p)
        <int64 last = {{2}}, float step = {{0.5}}> {{
        real = Cast<to = 1>(m)
        {}
        scores = MatMul(q, q)
        masked = Add(scores, bias)
        p = Softmax(masked)
      }})",
                                       way));
    CHECK(values_in(trials, 1) == std::set<double>{0, 1, 2});
  }
}

TEST_CASE("--dim fixes an axis, and the others follow") {
  for (const NamedTensors& feeds :
       feeds_for(decoder("seq", "past", "total"), {.dims = {{"total", 12}, {"b", 5}}})) {
    CHECK(feeds[2].tensor.dims() == Ints{5, 12});
    CHECK(feeds[0].tensor.dim(1) + feeds[1].tensor.dim(1) == 12);
  }
}

TEST_CASE("a float that is added to scores is an additive mask") {
  const auto trials = feeds_for(R"(
    g (float[b,s,4] q, float[b,4,s] k, float[b,s,s] m) => (float[b,s,s] p) {
      scores = MatMul(q, k)
      masked = Add(scores, m)
      p = Softmax(masked)
    })");
  const Tensor& mask = trials[0][2].tensor;
  CHECK(mask.double_at(0) == 0);
  CHECK(mask.double_at(1) < -1e38);
  CHECK(*values_in(trials, 0).begin() > -10);
}

TEST_CASE("ids are spread over the table that they index, and stay inside it") {
  const auto trials = feeds_for(R"(
    g (int64[b,s] u, int32[b,s] v, int64[b,s] w, float[900,2] words, float[2,2] kinds,
       float[10,2] places) => (float[b,s,2] y) <int64 two = {2}> {
      e = Gather(words, u)
      wide = Cast<to = 7>(v)
      f = Gather(kinds, wide)
      shifted = Add(w, two)
      h = Gather(places, shifted)
      y = Sum(e, f, h)
    })");
  CHECK(values_in(trials, 0).size() > 50);
  CHECK(*values_in(trials, 0).rbegin() == 899);
  CHECK(values_in(trials, 1) == std::set<double>{0, 1});
  CHECK(*values_in(trials, 2).rbegin() == 7);
}

TEST_CASE("ids include the one that the graph looks for") {
  const auto trials = feeds_for(R"(
    g (int64[b,s] u, float[9000,1] words) => (float[b,s,1] e, bool[b,s] padded) <int64 pad = {77}> {
      e = Gather(words, u)
      padded = Equal(u, pad)
    })");
  CHECK(values_in(trials, 0).contains(77));
}

TEST_CASE("what goes into a cosine counts up") {
  const Tensor positions = feeds_for(R"(
    g (int64[1,s] p) => (float[1,s] y) { real = Cast<to = 1>(p)  y = Cos(real) })")[0][0]
                               .tensor;
  CHECK(positions.int_at(4) == positions.int_at(0) + 4);
}

TEST_CASE("lengths lie within the axis that they measure, and differ") {
  const auto trials = feeds_for(R"(
    g (float[b,s] x, int64[b] n) => (float[b,s] y) {
      y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, n)
    })");
  CHECK(trials[0][1].tensor.to_ints() == Ints{5, 4});
}

TEST_CASE("flags take both values, and a loop runs several times and not at all") {
  const auto trials = feeds_for(R"(
    g (float[2] x, int64 n, bool go) => (float[2] y) {
      y = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)
        w = Sin(v)
      }>
    })");
  CHECK(values_in(trials, 1) == std::set<double>{0, 1, 2, 3});
  CHECK(values_in(trials, 2) == std::set<double>{0, 1});
}

TEST_CASE("image sizes meet the graph's divisibility and minimums, and are not square") {
  const auto trials = feeds_for(R"(
    g (float[b,1,h,w] x) => (float[b,2,h,w] y) <float[4] up = {1, 1, 8, 8}> {
      small = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(x)
      large = Resize(small, "", up)
      y = Concat<axis = 1>(x, large)
    })");
  CHECK(trials[0][0].tensor.dims() == Ints{2, 1, 16, 24});
  CHECK(trials[1][0].tensor.dim(2) != 16);
}

TEST_CASE("an axis that the graph has fixed behind the user's back is found") {
  const auto trials = feeds_for(R"(
    g (float[b,1,h,w] x, float[1,196] table) => (float[?,196] y) {
      patches = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(x)
      flat = Flatten(patches)
      y = Add(flat, table)
    })");
  const Tensor& image = trials[0][0].tensor;
  CHECK((image.dim(2) / 16) * (image.dim(3) / 16) == 196);
}

TEST_CASE("a short list of floats is positive at first, and later has both signs") {
  const auto trials = feeds_for("g (float[3] scales) => (float[3] y) { y = Abs(scales) }");
  CHECK(*values_in({trials[0], trials[1]}, 0).begin() > 0);
  CHECK(*values_in(trials, 0).begin() < 0);
}

TEST_CASE("values retreat to where the outputs are numbers") {
  CHECK(*values_in(feeds_for("g (float[n,3] x) => (float[n,3] y) { y = Log(x) }"), 0).begin() > 0);
}

TEST_CASE("an input of unknown rank gets one that works") {
  const auto trials = feeds_for(R"(
    g (float[] x) => (float[] y) { y = Transpose<perm = [0, 2, 3, 1]>(x) })");
  CHECK(trials[0][0].tensor.rank() == 4);
}

TEST_CASE("the seed alone decides the values") {
  const std::string graph = "g (float[n,3] x) => (float[n,3] y) { y = Relu(x) }";
  CHECK(feeds_for(graph, {.seed = 1})[0][0].tensor == feeds_for(graph, {.seed = 1})[0][0].tensor);
  CHECK(feeds_for(graph, {.seed = 1})[0][0].tensor != feeds_for(graph, {.seed = 2})[0][0].tensor);
}

TEST_CASE("typical feeds have one row and no padding") {
  const NamedTensors feeds = typical_feeds(parse_model(decoder("seq", "past", "total")), {});
  CHECK(feeds[2].tensor.dims() == Ints{1, 128});
  CHECK(feeds[2].tensor.is_uniform());
}

TEST_CASE("typical feeds stay short where the work would explode") {
  const Model model = parse_model(R"(g (float[1,h,w] x) => (float[] y) <int64[2] rows = {-1, 1}> {
    column = Reshape(x, rows)  row = Transpose(column)  pairs = Mul(column, row)
    waves = Sin(pairs)  y = ReduceSum(waves) })");
  CHECK(typical_feeds(model, {})[0].tensor.dims() == Ints{1, 64, 64});
}

TEST_CASE("the user's feeds are converted with a remark, or rejected by name") {
  const Model model =
      parse_model("g (float[n] x, int32[2] i) => (float[2] y) { y = Gather(x, i) }");
  const Tensor doubles = Tensor::zeros(DType::Double, {3});
  std::vector<std::string> remarks;
  const NamedTensors feeds =
      conform_feeds(model, {{"i", Tensor::list({0, 2})}, {"x", doubles}}, remarks);
  CHECK(feeds[0].tensor.dtype() == DType::Float);
  CHECK(feeds[1].tensor.dtype() == DType::Int32);
  CHECK(remarks.at(0) == "Input 'x' was converted from float64 to float32.");
  CHECK(sizes_text(model, feeds) == "n=3");
  CHECK(conform_feeds(model, {{"", doubles}, {"", Tensor::list({0, 1})}}, remarks)[1].name == "i");

  const auto conform = [&](const std::string& name, const Ints& values) {
    return conform_feeds(model, {{"x", doubles}, {name, Tensor::list(values)}}, remarks);
  };
  CHECK_THROWS_WITH(conform("j", {0, 1}), ContainsSubstring("no input 'j'"));
  CHECK_THROWS_WITH(conform("x", {0, 1}), ContainsSubstring("nothing for input 'i'"));
  CHECK_THROWS_WITH(conform("i", {0}), ContainsSubstring("has shape [1], but the model wants [2]"));
  CHECK_THROWS_WITH(conform("i", {0, int64_t{1} << 40}), ContainsSubstring("cannot hold"));
  CHECK_THROWS_WITH(run_trials(model, {.inputs = {.feeds = {conform("i", {0, 9})}}}),
                    ContainsSubstring("does not run on the given inputs"));
}

}  // namespace onnx_opt
