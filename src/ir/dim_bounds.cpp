// Proofs of inequalities: interval arithmetic, recorded facts, and a few case splits.

#include <algorithm>

#include "ir/dim_terms.hpp"

namespace onnx_opt {
namespace {

using Kind = Atom::Kind;

constexpr int64_t kLowest = Bounds::kLowest;
constexpr int64_t kHighest = Bounds::kHighest;
/// How many goals one proof may try.
constexpr int kProofSteps = 24;
constexpr size_t kMaxFactsPerSymbol = 24;

bool is_limit(int64_t bound) { return bound != kLowest && bound != kHighest; }

Bounds add(Bounds a, Bounds b) {
  const auto sum = [](int64_t x, int64_t y, int64_t unlimited) {
    int64_t result = 0;
    const bool lost = x == unlimited || y == unlimited || __builtin_add_overflow(x, y, &result);
    return lost ? unlimited : result;
  };
  return {sum(a.low, b.low, kLowest), sum(a.high, b.high, kHighest)};
}

Bounds multiply(Bounds a, Bounds b) {
  const auto times = [](int64_t x, int64_t y) -> int64_t {
    if (x == 0 || y == 0) return 0;
    int64_t result = 0;
    if (is_limit(x) && is_limit(y) && !__builtin_mul_overflow(x, y, &result)) return result;
    return (x < 0) == (y < 0) ? kHighest : kLowest;
  };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Bounds quotient_bounds(Bounds a, Bounds b) {
  if (b.low == b.high && b.low > 0) {
    const auto divide = [&](int64_t x) { return is_limit(x) ? x / b.low - (x % b.low < 0) : x; };
    return {divide(a.low), divide(a.high)};
  }
  return a.low >= 0 && b.low >= 0 ? Bounds{0, a.high} : Bounds{};
}

Bounds atom_bounds(const Atom& atom) {
  if (atom.operands.empty()) return atom.bounds;
  Bounds result = bounds_of(atom.operands[0]);
  if (atom.kind == Kind::FloorDiv) return quotient_bounds(result, bounds_of(atom.operands[1]));
  for (const Dim& operand : std::span(atom.operands).subspan(1)) {
    const Bounds next = bounds_of(operand);
    result.low =
        atom.kind == Kind::Max ? std::max(result.low, next.low) : std::min(result.low, next.low);
    result.high = atom.kind == Kind::Min ? std::min(result.high, next.high)
                                         : std::max(result.high, next.high);
  }
  if (atom.kind == Kind::Broadcast) result.low = std::max<int64_t>(result.low, 0);
  return result;
}

Bounds term_bounds(const Term& term) {
  Bounds bounds{term.coefficient, term.coefficient};
  for (const AtomPtr& atom : term.factors) bounds = multiply(bounds, atom_bounds(*atom));
  return bounds;
}

// Two quick tests that spare the prover most of its arithmetic.

/// Whether `a - b` may have a lower bound: no term of either that pulls it down is left unmatched.
bool may_be_bounded_below(const Dim& a, const Dim& b) {
  const auto is_in = [](const Dim& dim, const Term& term) {
    return std::ranges::any_of(terms_of(dim), [&](const Term& other) {
      return std::ranges::equal(term.factors, other.factors, {}, &Atom::hash, &Atom::hash);
    });
  };
  const auto sinks = [&](const Term& t) { return !is_in(b, t) && term_bounds(t).low == kLowest; };
  const auto soars = [&](const Term& t) { return !is_in(a, t) && term_bounds(t).high == kHighest; };
  return std::ranges::none_of(terms_of(a), sinks) && std::ranges::none_of(terms_of(b), soars);
}

/// A multiple has all the atoms of its divisor.
bool may_be_multiple(const Dim& dim, const Dim& divisor) {
  return std::ranges::all_of(terms_of(divisor), [&](const Term& term) {
    return std::ranges::all_of(term.factors,
                               [&](const AtomPtr& atom) { return contains(dim, *atom); });
  });
}

/// Broadcasts nest, layer upon layer, only until the axes that meet in them are known to be equal.
/// Proofs about such sizes are slow, and are of no use once they are spelled anew.
bool nests_broadcasts(const Dim& dim, bool in_broadcast = false) {
  for (const Term& term : terms_of(dim)) {
    for (const AtomPtr& atom : term.factors) {
      const bool is_broadcast = atom->kind == Kind::Broadcast;
      if (in_broadcast && (is_broadcast || atom->kind == Kind::Overflow)) return true;
      for (const Dim& operand : atom->operands) {
        if (nests_broadcasts(operand, in_broadcast || is_broadcast)) return true;
      }
    }
  }
  return false;
}

class Prover {
 public:
  bool nonnegative(const Dim& goal) {
    const Bounds bounds = bounds_of(goal);
    if (bounds.low >= 0) return true;
    if (bounds.high < 0 || --steps_ < 0 || nests_broadcasts(goal)) return false;
    return by_facts(goal) || by_factoring(goal) || by_cases(goal);
  }

 private:
  bool by_facts(const Dim& goal) {
    for (const AtomPtr& symbol : symbols_of(goal)) {
      for (const Dim& fact : symbol->nonnegative) {
        if (may_be_bounded_below(goal, fact) && bounds_of(goal - fact).low >= 0) return true;
        if (!may_be_multiple(goal, fact)) continue;
        // A multiple of what is at least 0, or one less than a multiple of what is at least 1.
        for (const int64_t least : {0, 1}) {
          const auto multiplier = exact_div(goal + least, fact + least);
          if (multiplier && nonnegative(*multiplier - least)) return true;
        }
      }
    }
    return false;
  }

  /// Intervals alone miss that batch * seq - seq is seq * (batch - 1).
  bool by_factoring(const Dim& goal) {
    if (terms_of(goal).size() < 2) return false;
    const Dim terms = goal - goal.offset();
    const Dim common = common_factor(terms, 0);
    const auto rest = exact_div(terms, common);
    return goal.offset() >= 0 && !common.is_constant() && rest && nonnegative(common) &&
           nonnegative(*rest);
  }

  bool by_cases(const Dim& goal) {
    for (const Term& term : terms_of(goal)) {
      if (term.factors.size() != 1 || term.factors[0]->operands.empty()) continue;
      if (by_cases_of(*term.factors[0], term.coefficient, goal - dim_of(term))) return true;
    }
    return false;
  }

  /// Proves rest + coefficient * atom >= 0.
  bool by_cases_of(const Atom& atom, int64_t coefficient, const Dim& rest) {
    const Dims& operands = atom.operands;
    if (atom.kind == Kind::FloorDiv) {
      // k * floor(x / k) lies in [x - k + 1, x], and an integer above -1 is at least 0.
      const Dim& k = operands[1];
      if (!k.is_constant() || k.offset() <= 0) return false;
      const Dim worst = coefficient > 0 ? operands[0] - k + 1 : operands[0];
      return nonnegative(rest * k + worst * coefficient + k - 1);
    }
    const auto holds = [&](const Dim& operand) {
      return nonnegative(rest + operand * coefficient);
    };
    const bool one_suffices = atom.kind == (coefficient > 0 ? Kind::Max : Kind::Min);
    return one_suffices ? std::any_of(operands.begin(), operands.end(), holds)
                        : std::all_of(operands.begin(), operands.end(), holds);
  }

  int steps_ = kProofSteps;
};

/// Records coefficient * atom + offset >= 0 as a bound on the atom or on its operands.
bool tighten(const Atom& atom, int64_t coefficient, int64_t offset) {
  if (!is_limit(coefficient) || !is_limit(offset)) return false;
  const bool is_lower = coefficient > 0;
  const int64_t slack = floor_div(offset, is_lower ? coefficient : -coefficient).offset();
  const int64_t bound = is_lower ? -slack : slack;
  if (atom.kind == Kind::Symbol) {
    // A graph that can never run must not make everything provable.
    if (bound < atom.bounds.low || bound > atom.bounds.high) return false;
    (is_lower ? atom.bounds.low : atom.bounds.high) = bound;
    return true;
  }
  if (atom.kind == Kind::FloorDiv) {
    const Dim& x = atom.operands[0];
    const Dim& k = atom.operands[1];
    if (!k.is_constant() || k.offset() <= 0) return false;
    return record_nonnegative(is_lower ? x - k * bound : k * bound + k - 1 - x);
  }
  // A broadcast is 0 if any operand is.
  const bool binds_all = atom.kind == (is_lower ? Kind::Min : Kind::Max) ||
                         (atom.kind == Kind::Broadcast && is_lower && bound == 1);
  if (!binds_all) return false;
  bool news = false;
  for (const Dim& operand : atom.operands) {
    news |= record_nonnegative(is_lower ? operand - bound : bound - operand);
  }
  return news;
}

}  // namespace

Bounds bounds_of(const Dim& dim) {
  Bounds sum{dim.offset(), dim.offset()};
  for (const Term& term : terms_of(dim)) sum = add(sum, term_bounds(term));
  return sum;
}

bool provably_le(const Dim& a, const Dim& b) {
  if (a.terms() == b.terms()) return a.offset() <= b.offset();
  if (b == kHighest || a == kLowest) return true;
  return Prover().nonnegative(b - a);
}

bool record_nonnegative(const Dim& dim) {
  if (provably_le(0, dim) || bounds_of(dim).high < 0) return false;
  const auto terms = terms_of(dim);
  if (terms.size() == 1 && terms[0].factors.size() == 1 &&
      tighten(*terms[0].factors[0], terms[0].coefficient, dim.offset())) {
    return true;
  }
  if (nests_broadcasts(dim)) return false;

  // An upper bound on a sum bounds each part. Other facts help only goals that have all their
  // symbols, so the youngest keeps them and the older ones have room for more.
  const auto is_subtracted = [](const Term& term) { return term.coefficient < 0; };
  std::vector<AtomPtr> keepers = symbols_of(dim);
  if (!keepers.empty() && !std::ranges::all_of(terms, is_subtracted)) keepers = {keepers.back()};
  bool news = false;
  for (const AtomPtr& symbol : keepers) {
    Dims& facts = symbol->nonnegative;
    if (facts.size() >= kMaxFactsPerSymbol || std::ranges::count(facts, dim) > 0) continue;
    facts.push_back(dim);
    news = true;
  }
  return news;
}

}  // namespace onnx_opt
