// Faults that only certain feeds expose.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <string>

#include "base/text.hpp"
#include "schema/text_format.hpp"
#include "verify/verification.hpp"

namespace onnx_opt {
namespace {

using Catch::Matchers::ContainsSubstring;

/// A graph that gives `rare` where `condition`, which defines `go`, holds, and otherwise `kept`.
Model branching(std::string_view condition, std::string_view rare) {
  return parse_model(text(R"(
    g (float[b,s,2] x, int64[b,s] mask, int64 mode, float level) => (float[] y)
      <int64 zero = {{0}}, int64 one = {{1}}, int64 seven = {{7}}, int64 many = {{300}},
       int64 endless = {{500000}}, int64[1] last = {{-1}}, float big = {{200}}> {{
      sizes = Shape(x)  rows = Gather(sizes, zero)  length = Gather(sizes, one)
      wide = Unsqueeze(mask, last)  real = Cast<to = 1>(wide)  kept = Mul(x, real)
      {}
      y = If(go) <then_branch = p () => (float[] r) {{ r = {}(kept) }},
                  else_branch = q () => (float[] e) {{ e = Identity(kept) }}> }})",
                          condition, rare));
}

Model windowed(int64_t window, std::string_view hides) {
  return parse_model(text(R"(g (float[1,s,s] x) => (float[] y)
      <int64 zero = {{0}}, int64 one = {{1}}, int64 window = {{{}}}, int64[1] last = {{-1}},
       float none = {{0}}> {{
      sizes = Shape(x)  length = Gather(sizes, one)  keys = Range(zero, length, one)
      queries = Unsqueeze(keys, last)  back = Sub(queries, keys)  far = {}(back, window)
      y = Where(far, none, x) }})",
                          window, hides));
}

}  // namespace

TEST_CASE("feeds take an If both ways") {
  const std::string_view condition =
      GENERATE("go = Equal(mode, many)", "go = Greater(mode, many)", "go = Greater(level, big)",
               "go = Equal(length, many)", "go = Greater(length, many)", "go = Less(seven, rows)",
               "top = ReduceMin<keepdims = 0>(x) go = Greater(top, level)",
               "top = ReduceMax<keepdims = 0>(x) go = Greater(top, big)");
  INFO(condition);
  const Model model = branching(condition, "Sin");
  CHECK(verify_models(model, model).remarks.empty());
  CHECK(verify_models(model, branching(condition, "Cos")).status == VerificationStatus::Failed);
}

TEST_CASE("feeds take an If both ways that only the rewritten model has") {
  const std::string_view condition =
      GENERATE("go = Greater(length, many)",
               "least = ReduceMin<keepdims = 0>(mask) whole = Equal(least, one) "
               "several = Greater(length, one) go = And(whole, several)");
  INFO(condition);
  const Model plain = parse_model(R"(
    g (float[b,s,2] x, int64[b,s] mask, int64 mode, float level) => (float[] y)
      <int64[1] last = {-1}> {
      wide = Unsqueeze(mask, last)  real = Cast<to = 1>(wide)  y = Mul(x, real) })");
  CHECK(verify_models(plain, branching(condition, "Identity")).remarks.empty());
  CHECK(verify_models(plain, branching(condition, "Cos")).status == VerificationStatus::Failed);
}

TEST_CASE("a branch that no feed takes is named") {
  const Model model = branching("go = Less(length, zero)", "Sin");
  CHECK_THAT(verify_models(model, model).remarks.at(0), ContainsSubstring("then branch of If 'y'"));
}

TEST_CASE("feeds reach past a window, or say that it costs too much") {
  CHECK(verify_models(windowed(256, "Greater"), windowed(256, "GreaterOrEqual")).status ==
        VerificationStatus::Failed);
  const Model vast = windowed(100'000, "Greater");
  CHECK_THAT(verify_models(vast, vast).remarks.at(0),
             ContainsSubstring("100000 that Greater 'far' holds"));
}

TEST_CASE("positions cross the bound from which a long context is treated otherwise") {
  const auto model = [](std::string_view factor) {
    return parse_model(text(R"(g (int64[b,s] positions) => (float[] y)
        <int64 trained = {{4096}}, float usual = {{1}}, float slower = {{{}}}> {{
        last = ReduceMax<keepdims = 0>(positions)  is_long = Greater(last, trained)
        rate = Where(is_long, slower, usual)  real = Cast<to = 1>(positions)
        angle = Mul(real, rate)  y = Cos(angle) }})",
                            factor));
  };
  CHECK(verify_models(model("0.5"), model("0.25")).status == VerificationStatus::Failed);
}

TEST_CASE("a recurrent state gets the sizes that its operator wants") {
  const Model model = parse_model(R"(
    g (float[seq,n,4] x, float[a,b,c] state, float[1,36,4] w, float[1,36,12] r) => (float[] y) {
      y = GRU<hidden_size = 12>(x, w, r, "", "", state) })");
  CHECK(verify_models(model, model).status == VerificationStatus::Passed);
}

TEST_CASE("each branch gets sizes of its own") {
  const auto model = [](std::string_view op) {
    return parse_model(text(R"(g (float[n] x, bool go, float[37] u, float[53] v) => (float[] y) {{
      y = If(go) <then_branch = p () => (float[] r) {{ r = Add(x, u) }},
                  else_branch = q () => (float[] e) {{ e = {}(x, v) }}> }})",
                            op));
  };
  CHECK(verify_models(model("Add"), model("Sub")).status == VerificationStatus::Failed);
}

}  // namespace onnx_opt
