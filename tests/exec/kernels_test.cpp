// The values of operators are held to ONNX's cases and to ONNX Runtime in tests/e2e. Here are the
// cases that neither has: bad operands, rare types, and work that is split over threads.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <random>

#include "base/error.hpp"
#include "exec/evaluate.hpp"
#include "exec/session.hpp"
#include "exec/small_floats.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

Model model_of(std::string_view constants, std::string_view nodes) {
  return parse_model(text("g () => (y) <{}> {{ {} }}", constants, nodes), 21);
}

Tensor result_of(std::string_view constants, std::string_view nodes, int threads = 1) {
  const Model model = model_of(constants, nodes);
  return Session(model, {.threads = threads}).run({}).at(0).tensor;
}

constexpr std::string_view kOperands = R"(
  float[2,3] x = {1,2,3,4,5,6}, float[1,1,2,2] image = {1,2,3,4}, float[2] pair = {1,2},
  int64[1] zero = {0}, int64[1] one = {1}, int64[1] nine = {9}, int64[2] twice = {1,1},
  int64[2] unknowns = {-1,-1}, int64[2] huge = {4000000000,4000000000}, int64[4] crop = {0,-4,0,0},
  int64[1] lowest = {-9223372036854775808}, int64[1] minus = {-1}, int64[1,2] cell = {0,3},
  int32[0] nothing = {}, string[3] words = {"b", "", "a"}, int64[2] ends = {2,0})";

TEST_CASE("kernels name what is wrong with their operands") {
  const std::pair<const char*, const char*> cases[] = {
      {"y = Add(x, pair)", "do not broadcast"},
      {"y = Add(x, one)", "different types"},
      {"y = Div(one, zero)", "division by zero"},
      {"y = Mod(one, zero)", "division by zero"},
      {"y = Reshape(x, nine)", "cannot be reshaped"},
      {"y = Reshape(x, unknowns)", "cannot be reshaped"},
      {"y = Reshape(x, pair)", "must hold integers"},
      {"y = Squeeze(x, one)", "has size 3, not 1"},
      {"y = Unsqueeze(x, twice)", "named twice"},
      {"y = ReduceSum(x, nine)", "axis 9 is out of range"},
      {"y = Gather(x, nine)", "index 9 is out of range"},
      {"y = GatherND(x, cell)", "index 3 is out of range"},
      {"y = GatherElements<axis=1>(x, cell)", "index 3 is out of range"},
      {"y = ScatterND(x, one, pair)", "updates must have shape [3]"},
      {"y = Slice(x, zero, one, zero, zero)", "a step is 0"},
      {"y = Concat<axis=0>(x, pair)", "must have rank 2"},
      {"y, z = Split(x, ends) w, v = Split<axis=1>(x, twice)", "do not add up to 3"},
      {"y = Pad(x, crop)", "remove more than all"},
      {"y = Pad<mode=\"mirror\">(x, crop)", "mode cannot be mirror"},
      {"y = ConstantOfShape(huge)", "too large"},
      {"y = ConstantOfShape(minus)", "negative size"},
      {"y = Range(zero, one, zero)", "the step is 0"},
      {"y, z = TopK(x, nine)", "k is 9"},
      {"y = ArgMax(nothing)", "the axis is empty"},
      {"y = Resize(image, \"\", pair)", "must have 4 entries"},
      {"y = DequantizeLinear(cell, x)", "must have shape [2]"},
      {"y = Einsum<equation=\"ijk->i\">(x)", "does not fit rank 2"},
      {"y = Einsum<equation=\"ii\">(x)", "differ in size"},
      {"y = Cast<to=1>(words)", "'b' is not a number"},
      {"y = Sqrt(words)", "no kernel for"},
      {"s = SequenceEmpty() y = SequenceAt(s, zero)", "out of range for size 0"},
  };
  for (const auto& [nodes, message] : cases) {
    CAPTURE(nodes);
    CHECK_THROWS_WITH(result_of(kOperands, nodes), Catch::Matchers::ContainsSubstring(message));
  }
}

TEST_CASE("integer arithmetic is defined at its limits") {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const std::pair<const char*, int64_t> cases[] = {
      {"y = Div(lowest, minus)", kLowest},
      {"y = Mod(lowest, minus)", 0},
      {"y = Neg(lowest)", kLowest},
      {"y = Sub(lowest, one)", std::numeric_limits<int64_t>::max()},
      {"t = Add(nine, nine) y = Pow(nine, t)", 150'094'635'296'999'121},
      {"y = ReduceMax(nothing)", std::numeric_limits<int32_t>::min()},
      {"y = ReduceMin(nothing)", std::numeric_limits<int32_t>::max()},
  };
  for (const auto& [nodes, expected] : cases) {
    CAPTURE(nodes);
    CHECK(result_of(kOperands, nodes).to_ints() == Ints{expected});
  }
}

TEST_CASE("strings and packed types can be moved") {
  CHECK(result_of(kOperands, "y = Gather(words, ends)") == Tensor::from_strings({2}, {"a", "b"}));
  CHECK(result_of(kOperands, "y = Pad(words, ends)") ==
        Tensor::from_strings({5}, {"", "", "b", "", "a"}));
  CHECK(result_of(kOperands, "y = Unique(words)") == Tensor::from_strings({3}, {"", "a", "b"}));
  CHECK(result_of(kOperands,
                  "a = Cast<to=22>(x) b = Concat<axis=1>(a, a) "
                  "c = Gather<axis=1>(b, minus) y = Cast<to=7>(c)")
            .to_ints() == Ints{3, 6});
}

TEST_CASE("a float is cast to a 4-bit integer only if that can hold it") {
  constexpr std::string_view kThereAndBack = "n = Cast<to=22>(x) y = Cast<to=7>(n)";
  CHECK(result_of("float[3] x = {-8, -1, 7}", kThereAndBack).to_ints() == Ints{-8, -1, 7});
  CHECK_THROWS_AS(result_of("float[1] x = {8}", kThereAndBack), Unsupported);
  CHECK_THROWS_AS(result_of("float[1] x = {-1}", "y = Cast<to=21>(x)"), Unsupported);
  CHECK(result_of("int64[1] x = {8}", kThereAndBack).to_ints() == Ints{-8});
}

TEST_CASE("every code of a small float survives a round trip") {
  for (const DType type : {DType::Float8E4M3FN, DType::Float8E4M3FNUZ, DType::Float8E5M2,
                           DType::Float8E5M2FNUZ, DType::Float8E8M0, DType::Float4E2M1}) {
    const auto values = small_float_values(type);
    for (int code = 0; code < 1 << bit_width(type); ++code) {
      if (std::isnan(values[code])) continue;
      CAPTURE(dtype_name(type), code);
      CHECK(small_float_code(type, values[code], {.saturate = false}) == code);
    }
  }
}

TEST_CASE("results do not depend on the number of threads") {
  constexpr std::string_view kConstants = R"(
    int64[3] starts = {1,-1,2}, int64[3] ends = {99,-99,500}, int64[3] axes = {0,1,2},
    int64[3] steps = {1,-1,3}, int64[6] pads = {1,2,3,0,1,2}, int64[5] picks = {3,0,-1,7,7},
    int64[2] outer = {0,2}, int64[1] one = {1}, float[3] scales = {1,1.5,0.7}, float step = {0.1})";
  for (const char* nodes : {
           "y = Slice(x, starts, ends, axes, steps)",
           "y = Pad(x, pads)",
           "y = Pad<mode=\"reflect\">(x, pads)",
           "y = Gather<axis=1>(x, picks)",
           "y = Concat<axis=2>(x, x)",
           "m = ReduceMax(x, outer) c = Less(x, m) y = Where(c, x, m)",
           "t = Tanh(x) n = Round(t) y = Cast<to=22>(n)",
           "y = Sin(x)",
           "y = CumSum(x, one)",
           "y = Resize<mode=\"cubic\">(x, \"\", scales)",
           "y = QuantizeLinear(x, step)",
       }) {
    CAPTURE(nodes);
    const std::string graph = text("x = RandomNormal<shape=[37,41,203]>() {}", nodes);
    CHECK((result_of(kConstants, graph, 1) == result_of(kConstants, graph, 3)));
  }
}

TEST_CASE("the tuned kernels share their work among threads") {
  constexpr std::string_view kOperandNodes = R"(
    x = RandomNormal<shape=[1,150,192]>()  w = RandomNormal<shape=[192,576]>()
    row = RandomNormal<shape=[1,192]>()  gamma = RandomNormal<shape=[192]>()
    bias = RandomNormal<shape=[576]>()  image = RandomNormal<shape=[1,130,24,24]>()
    channels = RandomNormal<shape=[130]>()  square = RandomNormal<shape=[130,130,3,3]>()
    point = RandomNormal<shape=[70,130,1,1]>()  depthwise = RandomNormal<shape=[130,1,3,3]>())";
  const Model operands = model_of("", text("{} y = Identity(x)", kOperandNodes));
  NamedTensors feeds;
  Session(operands).run({}, [&](const Node& node, std::span<const Tensor> results, double) {
    feeds.push_back({node.output()->name, results[0]});
  });
  for (const char* node : {
           "MatMul(x, w)",
           "MatMul(row, w)",
           "com.microsoft.FusedMatMul<transB=1>(image, image)",
           "com.microsoft.Attention<num_heads=3,unidirectional=1,scale=0.001>(x, w, bias)",
           "com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x)",
           "com.microsoft.SkipLayerNormalization(x, x, gamma)",
           "com.microsoft.BiasGelu(x, gamma)",
           "Conv<pads=[1,1,1,1]>(image, square, channels)",
           "Conv<strides=[2,2]>(image, square)",
           "Conv(image, point)",
           "Conv<group=130>(image, depthwise)",
           "ConvTranspose<strides=[2,2]>(image, square)",
           "MaxPool<kernel_shape=[3,3]>(image)",
           "InstanceNormalization(image, channels, channels)",
           "Softmax<axis=1>(image)",
           "Transpose<perm=[0,2,3,1]>(image)",
           "Add(image, image)",
       }) {
    CAPTURE(node);
    const Model model = parse_model(
        text("g (x, w, row, gamma, bias, image, channels, square, point, depthwise) => (y) "
             "{{ y = {} }}",
             node),
        21);
    const auto values_on = [&](int threads) {
      return Session(model, {.threads = threads}).run(feeds).at(0).tensor;
    };
    CHECK((values_on(1) == values_on(4)));
  }
}

/// Mostly small and plausible, so that a mutated node gets past the first checks.
int64_t odd_number(std::mt19937& random) {
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  const Ints numbers{0, 0, 1, 1, 2, 3, 5, -1, -1, -2, -7, 1 << 30, kHighest, -kHighest - 1};
  return numbers[random() % numbers.size()];
}

Tensor mutated(const Tensor& tensor, std::mt19937& random) {
  Ints dims = tensor.dims();
  Ints values = tensor.to_ints();
  if (random() % 2 == 0 && !values.empty()) {
    values[random() % values.size()] = odd_number(random);
  } else if (random() % 4 == 0 || dims.empty()) {
    dims.resize(random() % 5, 1);
  } else {
    dims[random() % dims.size()] = random() % 4;
  }
  values.resize(element_count(dims), 1);
  return Tensor::from_ints(tensor.dtype(), dims, values);
}

TEST_CASE("mutated operands give a result or an Error") {
  constexpr std::string_view kConstants = R"(
    float[2,3] x = {1,2,3,4,5,6}, float[1,1,2,2] image = {1,2,3,4}, float[1,4] roi = {0,0,1,1},
    float[3] row = {1,2,3}, float[4] scales = {1,1,2,2}, int64[1] zero = {0}, int64[1] one = {1},
    int64[2] sizes = {1,2}, int64[4] pads = {1,0,1,2}, int64[1,2] cell = {0,1})";
  std::mt19937 random(1);
  for (const char* node : {
           "Slice(x, zero, one, one, one)",
           "Pad(x, pads)",
           "Pad<mode=\"wrap\">(x, pads)",
           "Tile(x, sizes)",
           "Expand(one, sizes)",
           "Reshape(cell, sizes)",
           "Gather(x, cell)",
           "GatherND(x, cell)",
           "GatherElements(x, cell)",
           "ScatterND(x, one, row)",
           "Trilu(x, one)",
           "OneHot(cell, one, sizes)",
           "Range(zero, one, one)",
           "CumSum(x, one)",
           "TopK(x, one)",
           "ReduceProd(x, one)",
           "Concat<axis=1>(x, x)",
           "Resize<mode=\"linear\">(image, \"\", scales)",
           "GridSample(image, image)",
           "RoiAlign(image, roi, zero)",
           "DFT(image, one)",
           "Einsum<equation=\"...j,j\">(x, row)",
           "ReverseSequence<batch_axis=0,time_axis=1>(x, sizes)",
       }) {
    CAPTURE(node);
    const Model model = model_of(kConstants, text("y = {}", node));
    const Node& subject = *model.graph().nodes().at(0);
    std::vector<Tensor> valid;
    for (const Value* input : subject.inputs()) valid.push_back(input ? input->constant : Tensor());
    int accepted = 0;
    for (int trial = 0; trial < 200; ++trial) {
      std::vector<Tensor> inputs = valid;
      for (Tensor& input : inputs) {
        if (input && random() % inputs.size() == 0) input = mutated(input, random);
      }
      try {
        accepted += evaluate(subject, inputs, 1 << 16).size();
      } catch (const Error& error) {
        REQUIRE(std::string_view(error.what()).starts_with(subject.op));
      }
    }
    CHECK(accepted > 0);
  }
}

}  // namespace
}  // namespace onnx_opt
