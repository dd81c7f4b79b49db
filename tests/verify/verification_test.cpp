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
  const std::string sequence = "g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }";
  CHECK_THAT(verify(sequence, sequence).unchecked.at(0), ContainsSubstring("not a tensor"));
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
