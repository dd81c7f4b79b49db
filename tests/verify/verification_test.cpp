#include "verify/verification.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <limits>

#include "base/text.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Agreement agreement(const std::vector<double>& expected, const std::vector<double>& actual,
                    DType type = DType::Float) {
  return compare(Tensor::from_doubles(type, {std::ssize(expected)}, expected),
                 Tensor::from_doubles(type, {std::ssize(actual)}, actual), default_tolerance(type))
      .agreement;
}

Verification verify(const std::string& expected, const std::string& actual,
                    const VerifyOptions& options = {}) {
  return verify_models(parse_model(expected), parse_model(actual), options);
}

/// A graph in which `first` computes t from x, and `rest` y from t.
std::string two_steps(std::string_view first, std::string_view rest,
                      std::string_view type = "float") {
  return text(R"(g (float[n,4096] x) => ({}[] y)
      <float a = {{0.3}}, float b = {{0.7}}, float c = {{0.71}}, float huge = {{1e6}}> {{ {} {} }})",
              type, first, rest);
}

constexpr std::string_view kOneWay = "u = Mul(x, a) t = Mul(u, b)";
constexpr std::string_view kOtherWay = "v = Mul(x, b) t = Mul(v, a)";
constexpr std::string_view kWrongWay = "v = Mul(x, c) t = Mul(v, a)";

}  // namespace

TEST_CASE("tolerance follows the type and the scale") {
  CHECK(agreement({100, 0}, {100, 0}) == Agreement::Same);
  CHECK(agreement({100, 0}, {100, 0.005}) == Agreement::Close);
  CHECK(agreement({1, 0}, {1, 0.005}) == Agreement::Different);
  CHECK(agreement({1, 0}, {1, 0.005}, DType::Float16) == Agreement::Close);
  CHECK(agreement({1, 0}, {1, 1e-5}, DType::Double) == Agreement::Different);
  CHECK(agreement({1e6}, {1e6 + 1}, DType::Int64) == Agreement::Different);
  CHECK(agreement({1, 2}, {1}) == Agreement::Different);
  const int64_t large = int64_t{1} << 60;
  CHECK(compare(Tensor::list({large}), Tensor::list({large + 1}), {}).agreement ==
        Agreement::Different);
}

TEST_CASE("NaN and infinities must be in the same places, and masks set no scale") {
  CHECK(agreement({kNan, kInf, 1}, {kNan, kInf, 1.00001}) == Agreement::Close);
  CHECK(agreement({0.0}, {-0.0}) == Agreement::Same);
  CHECK(agreement({kNan, 1}, {0, 1}) == Agreement::Different);
  CHECK(agreement({0, 1}, {kNan, 1}) == Agreement::Different);
  CHECK(agreement({kInf}, {-kInf}) == Agreement::Different);
  CHECK(agreement({-3e38, 1}, {-3e38, 2}) == Agreement::Different);
  CHECK(agreement({-1e4, 1}, {-1e4, 1.1}) == Agreement::Different);
}

TEST_CASE("a slice is judged by its own scale") {
  // Rows of a detector: four pixel coordinates and a score.
  const auto detections = [](DType type, int64_t rows, double score_error) {
    std::vector<double> numbers;
    for (int64_t row = 0; row < rows; ++row) {
      numbers.insert(numbers.end(), {17.0 + row, 300, 640.0 - row, 411, 0.5 + score_error});
    }
    return Tensor::from_doubles(type, {1, rows, 5}, numbers);
  };
  const auto moved = [&](DType type, int64_t rows, double error) {
    return compare(detections(type, rows, 0), detections(type, rows, error),
                   default_tolerance(type))
        .agreement;
  };
  CHECK(moved(DType::Float, 20, 0.001) == Agreement::Different);
  CHECK(moved(DType::Float, 20, 0.0001) == Agreement::Close);
  CHECK(moved(DType::Float, 1, 0.05) == Agreement::Different);
  CHECK(moved(DType::Float16, 20, 0.05) == Agreement::Different);
  CHECK(moved(DType::Float16, 20, 0.002) == Agreement::Close);
}

TEST_CASE("numbers that are small by chance do not make a slice of small scale") {
  std::vector<double> logits(1000, 10);
  logits[7] = 0.001;
  std::vector<double> rounded = logits;
  rounded[7] += 0.0002;
  CHECK(agreement(logits, rounded) == Agreement::Close);
}

TEST_CASE("no absolute tolerance swallows a small result") {
  CHECK(agreement({1e-4, -5e-5}, {1.5e-4, -7e-5}, DType::Float16) == Agreement::Different);
  CHECK(agreement({2e-6}, {3e-6}, DType::Float16) == Agreement::Different);
  CHECK(agreement({2e-6}, {2.06e-6}, DType::Float16) == Agreement::Close);
  CHECK(agreement({1e-9}, {1.5e-9}) == Agreement::Different);
  CHECK(agreement({0, 0}, {0, 1e-8}) == Agreement::Close);
}

TEST_CASE("a wrong score beside large boxes is not taken for amplified rounding") {
  const auto detector = [](std::string_view gain) {
    return text(
        R"(g (float[n,50,5] x) => (float[n,50,5] y) <float[5] k = {{640, 640, 640, 640, {}}}>
        {{ s = Sigmoid(x) y = Mul(s, k) }})",
        gain);
  };
  CHECK(verify(detector("1"), detector("1.005")).status == VerificationStatus::Failed);
}

TEST_CASE("sequences and optionals are compared") {
  const auto listing = [](std::string_view parts) {
    return text("g (float[2] x) => (seq(float[2]) y) {{ n = Neg(x) y = SequenceConstruct({}) }}",
                parts);
  };
  CHECK(verify(listing("x, n"), listing("x, n")).status == VerificationStatus::Passed);
  CHECK_THAT(verify(listing("x, n"), listing("x, x")).reason, ContainsSubstring("'y[1]' differs"));
  CHECK(verify(listing("x"), listing("x, n")).status == VerificationStatus::Failed);
  const auto maybe = [](std::string_view op) {
    return text("g (float[2] x) => (optional(float[2]) y) {{ t = {}(x) y = Optional(t) }}", op);
  };
  CHECK(verify(maybe("Sin"), maybe("Sin")).status == VerificationStatus::Passed);
  CHECK(verify(maybe("Sin"), maybe("Cos")).status == VerificationStatus::Failed);
}

TEST_CASE("a model that takes a sequence is checked on the user's feeds") {
  const auto model = [](std::string_view op) {
    return text(
        "g (seq(float[2]) x) => (float[] y) {{ t = ConcatFromSequence<axis = 0>(x) y = {}(t) }}",
        op);
  };
  const Tensor part = Tensor::from_doubles(DType::Float, {2}, std::vector{1.0, 2.0});
  const VerifyOptions options{.inputs = {.feeds = {{{"x[0]", part}, {"x[1]", part}}}}};
  CHECK(verify(model("Sin"), model("Sin"), options).status == VerificationStatus::Passed);
  CHECK(verify(model("Sin"), model("Cos"), options).status == VerificationStatus::Failed);
}

TEST_CASE("rounding that is amplified inside an If is no alarm, and hides no fault") {
  const auto branching = [](std::string_view first) {
    return text(R"(g (float[n,4096] x, bool go) => (float[] y)
        <float a = {{0.3}}, float b = {{0.7}}, float c = {{0.71}}, float huge = {{1e6}}> {{
        y = If(go) <then_branch = p () => (float[] r) {{ {} s = Mul(t, huge) r = Sin(s) }},
                    else_branch = q () => (float[] e) {{ e = Neg(x) }}> }})",
                first);
  };
  CHECK(verify(branching(kOneWay), branching(kOtherWay)).status == VerificationStatus::Passed);
  CHECK(verify(branching(kOneWay), branching(kWrongWay)).status == VerificationStatus::Failed);
}

TEST_CASE("an axis that runs at one size only is named, with the node that pins it") {
  const std::string graph = R"(g (float[batch,seq] x) => (float[] y)
      <float[7] table = {1, 2, 3, 4, 5, 6, 7}> { placed = Add(x, table) y = Neg(placed) })";
  const Verification result = verify(graph, graph);
  REQUIRE(result.pinned_axes.size() == 1);
  CHECK(result.pinned_axes[0].axis == "seq");
  CHECK(result.pinned_axes[0].size == 7);
  CHECK_THAT(result.pinned_axes[0].reason, ContainsSubstring("Add node 'placed'"));
  CHECK(verify(graph, graph, {.inputs = {.dims = {{"seq", 7}}}}).pinned_axes.empty());
}

TEST_CASE("amplified rounding is no alarm, and hides no fault") {
  for (const std::string_view amplifier :
       {"s = Mul(t, huge) y = Sin(s)", "s = Mul(t, huge) r = Round(s) y = Mod<fmod = 1>(r, b)"}) {
    INFO(amplifier);
    const Verification right =
        verify(two_steps(kOneWay, amplifier), two_steps(kOtherWay, amplifier));
    CHECK(right.status == VerificationStatus::Passed);
    CHECK(right.max_relative_error > 1e-3);
    CHECK(right.trials.at(0).step_error > 0);
    CHECK(right.trials.at(0).step_error < 1e-6);
    CHECK_THAT(right.remarks.at(0), ContainsSubstring("amplifies rounding"));
    CHECK(verify(two_steps(kOneWay, amplifier), two_steps(kWrongWay, amplifier)).status ==
          VerificationStatus::Failed);
    CHECK(verify(two_steps(kOneWay, amplifier), two_steps(kOtherWay, amplifier), {.rtol = 1e-4})
              .status == VerificationStatus::Failed);
  }
}

TEST_CASE("a tie that rounding breaks the other way is no alarm") {
  const std::string_view ties = "p = Mul(x, a) q = Mul(p, b) d = Sub(t, q) y = ArgMax<axis = 1>(d)";
  const Verification result =
      verify(two_steps(kOneWay, ties, "int64"), two_steps(kOtherWay, ties, "int64"));
  CHECK(result.status == VerificationStatus::Passed);
  CHECK(result.max_error >= 1);
}

TEST_CASE("labels that come out right by luck do not hide a fault") {
  const std::string_view label = "y = ArgMax<axis = 1>(t)";
  const Verification result =
      verify(two_steps(kOneWay, label, "int64"), two_steps(kWrongWay, label, "int64"));
  CHECK(result.status == VerificationStatus::Failed);
  CHECK_THAT(result.reason, ContainsSubstring("'t' differs"));
}

TEST_CASE("layers that end in a choice are checked, though the outputs are floats") {
  const std::string_view gate =
      "f = Transpose(t) m = MatMul(t, f) z = Mul(m, m) open = Sign(z) "
      "y = MatMul(open, x)";
  CHECK(verify(two_steps(kOneWay, gate), two_steps(kOtherWay, gate)).status ==
        VerificationStatus::Passed);
  CHECK_THAT(verify(two_steps(kOneWay, gate), two_steps(kWrongWay, gate)).reason,
             ContainsSubstring("'t' differs"));
}

TEST_CASE("a fusion whose result does not reach the outputs on these inputs is checked") {
  const std::string_view muted =
      "s = Mul(t, t) none = Min(s, a) low = Sub(none, b) r = Relu(low) "
      "y = Add(x, r)";
  CHECK_THAT(
      verify(two_steps("t = Neg(x)", muted), two_steps("t = LayerNormalization(x, a)", muted))
          .reason,
      ContainsSubstring("'t' differs"));
}

TEST_CASE("leaving out a round trip through float16 is a fault") {
  CHECK(verify(two_steps("t = Cast<to = 10>(x)", "y = Cast<to = 1>(t)"),
               two_steps("", "y = Identity(x)"))
            .status == VerificationStatus::Failed);
}

TEST_CASE("random operators draw the same on both sides, even under another name") {
  const std::string noisy = two_steps("t = RandomNormalLike(x)", "y = Identity(t)");
  CHECK(verify(noisy, two_steps("", "y = RandomNormalLike(x)")).status ==
        VerificationStatus::Passed);
  CHECK(verify(two_steps("t = RandomNormalLike(x) u = RandomNormalLike(x)", "y = Sub(t, u)"),
               two_steps("t = RandomNormalLike(x)", "y = Sub(t, t)"))
            .status == VerificationStatus::Failed);
}

TEST_CASE("an initializer that callers may override is overridden") {
  CHECK(verify("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Mul(x, w) }",
               "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) <float[2] k = {1, 2}> "
               "{ y = Mul(x, k) }")
            .status == VerificationStatus::Failed);
}

TEST_CASE("what was not compared has not passed") {
  const std::string all_nan = two_steps("t = Sub(x, x)", "y = Div(t, t)");
  CHECK(verify(all_nan, all_nan).status == VerificationStatus::Partial);
  const std::string broken = "g (float[2] x, float[3] z) => (float[] y) { y = Add(x, z) }";
  CHECK(verify(broken, broken).status == VerificationStatus::Skipped);
}

TEST_CASE("the user's feeds are checked besides the generated ones") {
  const std::string clipped = two_steps("", "y = Min(x, huge)");
  const std::string plain = two_steps("", "y = Identity(x)");
  CHECK(verify(clipped, plain).status == VerificationStatus::Passed);
  const Tensor large = Tensor::from_doubles(DType::Float, {1, 4096}, std::vector(4096, 2e6));
  const Verification result = verify(clipped, plain, {.inputs = {.feeds = {{{"x", large}}}}});
  CHECK(result.status == VerificationStatus::Failed);
  CHECK(result.trials.back().from_user);
}

}  // namespace onnx_opt
