#include "diff/diff.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/text.hpp"
#include "schema/text_format.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

DiffResult diff(std::string_view a, std::string_view b) {
  const auto model = [](std::string_view body) {
    return parse_model(text(R"(g (float[n,4,6] x) => (float[] y)
        <int64[2] flat = {{-1, 6}}, int64[3] full = {{-1, 4, 6}}, float k = {{0.3}},
         float near = {{0.30001}}, float huge = {{1e4}}> {{ {} }})",
                            body));
  };
  return diff_models(model(a), model(b));
}

/// "=x:x -a: +:b"
std::string lines_of(const DiffResult& result) {
  std::vector<std::string> parts;
  for (const DiffLine& line : result.lines) {
    parts.push_back(text("{}{}:{}", static_cast<char>(line.mark), line.a ? line.a->name : "",
                         line.b ? line.b->name : ""));
  }
  return join(parts, " ");
}

std::string divergence_of(const DiffResult& result) {
  REQUIRE_FALSE(result.equivalent);
  const DiffLine& line = result.lines.at(result.first_divergence.value());
  return text("{}:{}", line.a ? line.a->name : "", line.b ? line.b->name : "");
}

}  // namespace

TEST_CASE("results are aligned by content, through Reshapes") {
  const DiffResult result =
      diff("a = Sin(x) b = Exp(a) y = Cos(b)",
           "p = Reshape(x, flat) q = Sin(p) r = Exp(q) s = Reshape(r, full) y = Cos(s)");
  CHECK(result.equivalent);
  CHECK_FALSE(result.first_divergence);
  CHECK(lines_of(result) == "=x:x +:p =a:q =b:r +:s =y:y");
  CHECK(result.lines[2].arrangement == Arrangement::Reshaped);
}

TEST_CASE("a transposed result is recognised, and has the same fingerprint") {
  const DiffResult result =
      diff("a = Sin(x) b = Exp(a) y = Transpose(b)", "p = Transpose(x) q = Sin(p) y = Exp(q)");
  CHECK(lines_of(result) == "=x:x +:p =a:q -b: =y:y");
  CHECK(result.lines[2].arrangement == Arrangement::Transposed);
  CHECK(result.lines[2].a->fingerprint == result.lines[2].b->fingerprint);
  CHECK(result.lines[2].a->fingerprint != result.lines[0].a->fingerprint);
}

TEST_CASE("names that two models share by accident do not mislead") {
  CHECK(lines_of(diff("v1 = Sin(x) v2 = Exp(v1) v3 = Tanh(v2) v4 = Erf(v3) y = Neg(v4)",
                      "v2 = Sin(x) v3 = Exp(v2) v4 = Tanh(v3) v5 = Erf(v4) y = Neg(v5)")) ==
        "=x:x =v1:v2 =v2:v3 =v3:v4 =v4:v5 =y:y");
}

TEST_CASE("the first divergence is found between models that share no names") {
  CHECK(divergence_of(diff("a = Sin(x) b = Mul(a, k) c = Exp(b) y = Tanh(c)",
                           "p = Sin(x) q = Mul(p, huge) r = Exp(q) y = Tanh(r)")) == "b:q");
}

TEST_CASE("a difference that reaches no output is not the divergence") {
  CHECK(divergence_of(diff("idle = Sin(x) a = Exp(x) y = Neg(a)",
                           "idle = Cos(x) a = Tanh(x) y = Neg(a)")) == "a:a");
}

TEST_CASE("a small change is named, not the result in which it has grown") {
  CHECK(divergence_of(diff("a = Mul(x, k) b = Mul(a, huge) y = Sin(b)",
                           "a = Mul(x, near) b = Mul(a, huge) y = Sin(b)")) == "a:a");
}

TEST_CASE("a second model that fails on the way differs, from where it went wrong") {
  const DiffResult result = diff("a = Relu(x) y = Add(a, x)", "a = Transpose(x) y = Add(a, x)");
  CHECK(divergence_of(result) == "a:a");
  CHECK_THAT(result.verification.reason, ContainsSubstring("the second model does not run"));
}

TEST_CASE("a fault that makes two results trade places does not discredit the names") {
  CHECK(divergence_of(
            diff("a = Sin(x) b = Neg(a) c = Exp(a) d = Exp(b) y = Sub(c, d)",
                 "s = Sin(x) a = Neg(s) b = Neg(a) c = Exp(a) d = Exp(b) y = Sub(c, d)")) == "a:a");
}

TEST_CASE("a fault is followed back through a sequence") {
  const std::string rest =
      " list = SequenceConstruct(a, x) at = Constant<value_int = 0>() b = SequenceAt(list, at) "
      "y = Exp(b)";
  CHECK(divergence_of(diff("a = Sin(x)" + rest, "a = Cos(x)" + rest)) == "a:a");
}

TEST_CASE("a new node before the fault is not paired with a later one of its kind") {
  CHECK(divergence_of(diff("a = Sin(x) b = Exp(a) c = Sin(b) y = Neg(c)",
                           "new = Sin(x) odd = Sin(new) a = Neg(odd) b = Exp(a) y = Cos(b)")) ==
        "a:a");
}

TEST_CASE("results that were kept on disk are compared like any others") {
  const auto chain = [](std::string_view last) {
    std::string body = "g (float[64,64] v0) => (float[] y) {";
    for (int step = 0; step < 1000; ++step) {
      body += text(" v{} = {}(v{})", step + 1, step == 990 ? last : "Sin", step);
    }
    return parse_model(body + " y = Neg(v1000) }");
  };
  const DiffResult result = diff_models(chain("Sin"), chain("Cos"));
  CHECK(divergence_of(result) == "v991:v991");
  CHECK(std::ranges::count(result.lines, DiffMark::Same, &DiffLine::mark) == 991);
}

TEST_CASE("ports are paired by position, and fixed sizes of either model are kept to") {
  const DiffResult result =
      diff_models(parse_model("g (float[n,3] x) => (float[n,3] y) { y = Sin(x) }"),
                  parse_model("g (float[7,3] in) => (float[7,3] out) { out = Sin(in) }"));
  CHECK(result.equivalent);
  CHECK(lines_of(result) == "=x:in =y:out");
  CHECK(result.lines[0].a->dims == Ints{7, 3});
}

TEST_CASE("what lies around custom operators is compared, whatever they are called") {
  const auto model = [](std::string_view body) {
    return parse_model(text(R"(<ir_version: 8, opset_import: ["" : 18, "acme" : 1]>
        g (float[n,4] x) => (float[] y) <float w = {{2}}, float v = {{3}}> {{ {} }})",
                            body));
  };
  const Model first = model("a = Sin(x) m = acme.Mystery<k = 1>(a, w) y = Cos(m)");
  const auto against = [&](std::string_view body) { return diff_models(first, model(body)); };
  const DiffResult same = against("m = Sin(x) q = acme.Mystery<k = 1>(m, w) y = Cos(q)");
  CHECK(same.equivalent);
  CHECK(same.verification.status == VerificationStatus::Partial);
  CHECK_THAT(same.verification.unchecked.at(0), ContainsSubstring("acme.Mystery"));
  CHECK(divergence_of(against("a = Tan(x) m = acme.Mystery<k = 1>(a, w) y = Cos(m)")) == "a:a");
  CHECK(divergence_of(against("a = Sin(x) m = acme.Mystery<k = 1>(a, w) y = Tan(m)")) == "y:y");
  CHECK_FALSE(against("a = Sin(x) m = acme.Mystery<k = 1>(a, v) y = Cos(m)").equivalent);
  CHECK_THAT(against("a = Sin(x) m = acme.Mystery<k = 2>(a, w) y = Cos(m)").verification.reason,
             ContainsSubstring("attribute 'k'"));
  CHECK_THROWS_WITH(against("a = Sin(x) y = Cos(a)"), ContainsSubstring("acme.Mystery"));
}

TEST_CASE("a wrong float16 score beside large boxes is not taken for amplified rounding") {
  // The text syntax takes float16 as bits: 640 and 1, and a shift of 0.05.
  const auto detector = [](int shift) {
    return parse_model(text(R"(g (float16[n,50,5] x) => (float16[n,50,5] y)
        <float16[5] k = {{24832, 24832, 24832, 24832, 15360}}, float16[5] c = {{0, 0, 0, 0, {}}}> {{
        s = Sigmoid(x)  m = Mul(s, k)  y = Add(m, c) }})",
                            shift));
  };
  CHECK_FALSE(diff_models(detector(0), detector(10854)).equivalent);
}

TEST_CASE("models with other inputs or outputs are told apart") {
  const Model one = parse_model("g (float[2] x) => (float[2] y) { y = Sin(x) }");
  CHECK_THROWS_WITH(
      diff_models(one, parse_model("g (float[2] x, float[2] z) => (float[2] y) { y = Add(x, z) }")),
      ContainsSubstring("input 'z'"));
  const DiffResult result = diff_models(
      parse_model("g (float[2] x) => (float[2] y, float[2] z) { y = Sin(x) z = Cos(x) }"), one);
  CHECK_FALSE(result.equivalent);
  CHECK_THAT(result.verification.reason, ContainsSubstring("output 'z' is missing"));
}

}  // namespace onnx_opt
