#include <algorithm>
#include <array>
#include <catch2/catch_test_macros.hpp>
#include <map>
#include <random>

#include "ir/dim_terms.hpp"

namespace onnx_opt {
namespace {

struct Symbols {
  Dim a = make_symbol(0, "a");
  Dim b = make_symbol(1, "b");
  Dim c = make_symbol(2, "c");

  ~Symbols() {
    for (const Dim& symbol : {a, b, c}) as_atom(symbol)->nonnegative.clear();
  }
};

TEST_CASE_METHOD(Symbols, "equal sizes have one normal form", "[dim]") {
  CHECK(a * 8 == 8 * a);
  CHECK((a + b) * (a - b) == a * a - b * b);
  CHECK(a + b - a == b);
  CHECK(floor_div(a * 6 + 7, 3) == a * 2 + 2);
  CHECK(floor_div(floor_div(a + 1, 2) + 1, 2) == floor_div(a + 3, 4));
  CHECK(floor_div(a * b * 6, a * 4) == floor_div(b * 3, 2));
  CHECK(floor_div(-7, 2) == -4);
  CHECK(min_of(a, a + b) == a);
  CHECK(max_of(max_of(b, a), b) == max_of(a, b));
  CHECK(exact_div((a + b) * c * 4, a + b) == c * 4);
  CHECK_FALSE(exact_div(a * 2 + 1, 2));
  CHECK_FALSE(exact_div(a, 0));
}

TEST_CASE_METHOD(Symbols, "a broadcast is decided where one size rules", "[dim]") {
  CHECK(broadcast_of(a, 1) == a);
  CHECK(broadcast_of(a, 4) == 4);
  CHECK(broadcast_of(a, min_of(a, 512)) == a);
  CHECK(broadcast_of(b, a * b) == a * b);
  CHECK(broadcast_of(broadcast_of(a, b), a) == broadcast_of(b, a));
  CHECK(broadcast_of(a, b) != a);
  CHECK(broadcast_of(a, a + b) != a + b);
}

TEST_CASE_METHOD(Symbols, "recorded facts take part in proofs", "[dim]") {
  CHECK_FALSE(provably_le(1, a));
  CHECK(record_nonnegative(a - 1));
  CHECK_FALSE(record_nonnegative(a - 1));
  CHECK(provably_le(b, a * b));
  CHECK(record_nonnegative(40 - b - c));
  CHECK(min_of(b, 40) == b);
  CHECK(record_nonnegative(b + c - 1));
  CHECK(provably_le(1, a * (b + c)));
  CHECK_FALSE(provably_le(1, b));
}

TEST_CASE_METHOD(Symbols, "overflow and runaway growth give an unknown size", "[dim]") {
  CHECK(min_of(a, Bounds::kHighest) == a);
  CHECK_FALSE((Dim(Bounds::kHighest) + 1).is_constant());
  CHECK_FALSE(floor_div(Bounds::kLowest, -1).is_constant());
  CHECK(as_atom(a * Bounds::kHighest * 2, Atom::Kind::Overflow));

  Dim grown = a;
  for (int step = 0; step < 2000; ++step) grown = floor_div(grown * (b + step) + c, 3);
  CHECK(grown.to_string().size() < 4000);
  CHECK(provably_le(0, grown));
}

TEST_CASE_METHOD(Symbols, "names never read as expressions", "[dim]") {
  CHECK(dims_text(Dims{a * b * 2 - c + 1, min_of(a, 3), 4}) == "[2*a*b-c+1,min(3,a),4]");
  CHECK(make_symbol(3, "a+b").to_string() != (a + b).to_string());
  CHECK(make_symbol(4, "3").to_string() != "3");
  CHECK(make_symbol(5, "past + new").to_string() == "past + new");
}

/// An expression, and its value by plain arithmetic at a few points, where it has one.
struct Sample {
  Dim dim;
  std::vector<std::optional<int64_t>> values;
};

std::optional<int64_t> apply_to_numbers(unsigned operation, int64_t x, int64_t y) {
  if (operation == 3) {
    if (y == 0) return std::nullopt;
    return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
  }
  if (operation == 6) {
    if (x < 0 || y < 0 || (x != y && x != 1 && y != 1)) return std::nullopt;
    return x == 1 ? y : x;
  }
  return std::array{x + y, x - y, x * y, int64_t{0}, std::min(x, y), std::max(x, y)}[operation];
}

class Sampler {
 public:
  explicit Sampler(Dims symbols) : symbols_(std::move(symbols)) {
    for (auto& point : points) {
      for (int64_t& size : point) size = random_() % 2 ? random_() % 3 : random_() % 12;
    }
  }

  Sample sample(int depth) {
    if (depth == 0) return leaf();
    using Operation = Dim (*)(const Dim&, const Dim&);
    static constexpr Operation kOperations[] = {operator+, operator-, operator*,   floor_div,
                                                min_of,    max_of,    broadcast_of};
    const unsigned operation = random_() % std::size(kOperations);
    const Sample x = sample(depth - 1);
    const Sample y = sample(random_() % depth);
    Sample result{kOperations[operation](x.dim, y.dim)};
    for (size_t i = 0; i < points.size(); ++i) {
      result.values.push_back(x.values[i] && y.values[i]
                                  ? apply_to_numbers(operation, *x.values[i], *y.values[i])
                                  : std::nullopt);
    }
    return result;
  }

  std::array<std::array<int64_t, 3>, 24> points{};

 private:
  Sample leaf() {
    const size_t symbol = random_() % 5;
    const int64_t number = static_cast<int64_t>(random_() % 9) - 2;
    Sample result{symbol < 3 ? symbols_[symbol] : number};
    for (const auto& point : points)
      result.values.emplace_back(symbol < 3 ? point[symbol] : number);
    return result;
  }

  Dims symbols_;
  std::mt19937 random_{1};
};

TEST_CASE_METHOD(Symbols, "simplification, bounds and proofs agree with arithmetic", "[dim]") {
  Sampler sampler({a, b, c});
  std::map<std::string, Dim> printed;
  for (int round = 0; round < 3000; ++round) {
    const Sample x = sampler.sample(1 + round % 3);
    const Sample y = sampler.sample(round % 3);
    const Bounds bounds = bounds_of(x.dim);
    const bool is_at_most = provably_le(x.dim, y.dim);
    bool holds = printed.emplace(x.dim.to_string(), x.dim).first->second == x.dim;
    for (size_t i = 0; i < sampler.points.size(); ++i) {
      if (!x.values[i]) continue;
      const auto size_of = [&](const Atom& symbol) { return sampler.points[i][symbol.number]; };
      holds &= evaluate(x.dim, size_of) == x.values[i];
      holds &= bounds.low <= *x.values[i] && *x.values[i] <= bounds.high;
      holds &= !is_at_most || !y.values[i] || *x.values[i] <= *y.values[i];
    }
    CAPTURE(x.dim.to_string(), y.dim.to_string(), is_at_most);
    REQUIRE(holds);
  }
}

}  // namespace
}  // namespace onnx_opt
