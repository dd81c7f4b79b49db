#include <catch2/catch_test_macros.hpp>

#include "tests/patterns/positions.hpp"

namespace onnx_opt::testing {
namespace {

/// Makes `tuples`, the [n,s,2] indices whose coordinates are `first` and `second`.
std::string tuples_of(const char* first, const char* second) {
  return text(R"(a = Expand({}, both)  b = Expand({}, both)  c = Unsqueeze(a, m1)
                 d = Unsqueeze(b, m1)  tuples = Concat<axis=-1>(c, d)  )",
              first, second);
}

// clang-format off
TEST_CASE("grid-gather", "[slice]") {
  const std::string gather = "y = GatherND(z, tuples)";
  check_removes("grid-gather", "GatherND", "float[n,s] x, float[9,9,2] z",
                kPositions + tuples_of("rows", "columns") + gather);
  check_removes("grid-gather", "GatherND", "float[n,s] x, float[9,9] z",
                kPositions + "later = Add(columns, at2)  " + tuples_of("at1", "later") + gather);
  check_removes("grid-gather", "Flatten", "float[n,s] x", kPositions +
                "f = Flatten<axis=2>(x)  r = Mul(rows, s)  i = Add(r, columns)  y = Gather(f, i)");
  check_examples("grid-gather", {
    {"transposed", "float[n,s] x, float[9,9] z", kPositions + tuples_of("columns", "rows") + gather,
     kUnchanged, "not-a-grid"},
    {"counted from the end", "float[n,s] x, float[9,9] z",
     kPositions + "back = Sub(columns, at2)  " + tuples_of("rows", "back") + gather, kUnchanged,
     "not-a-grid"},
    {"rows of another length", "float[n,s] x", kPositions +
     "f = Flatten<axis=2>(x)  r = Mul(rows, at2)  i = Add(r, columns)  y = Gather(f, i)",
     kUnchanged, "not-a-grid"},
  });
}

TEST_CASE("grid-scatter", "[slice]") {
  const std::string scatter = "y = ScatterND(z, tuples, x)";
  const std::string grid = kPositions + tuples_of("rows", "columns");
  check_removes("grid-scatter", "ScatterND|Concat", "float[n,s] x", grid + "z = Neg(x)  " + scatter);
  check_removes("grid-scatter", "ScatterND", "float[3,s] x, float[3,9] z", grid + scatter);
  check_examples("grid-scatter", {
    {"a corner", "float[n,s] x, float[9,9] z", grid + scatter, kUnchanged, "not-a-prefix"},
    {"a later start", "float[3,s] x, float[3,9] z",
     kPositions + "later = Add(columns, at2)  " + tuples_of("rows", "later") + scatter, kUnchanged,
     "not-a-prefix"},
    {"indices from outside", "float[1] x, float[4] z, int64[1,1] tuples", scatter, kUnchanged,
     "not-a-grid"},
  });
}
// clang-format on

}  // namespace
}  // namespace onnx_opt::testing
