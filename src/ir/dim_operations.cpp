// Floor division, min, max and broadcast in their normal forms; substitution and evaluation.

#include <algorithm>

#include "ir/dim_terms.hpp"

namespace onnx_opt {
namespace {

using Kind = Atom::Kind;

/// Needs a positive divisor.
int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

/// floor(rest / divisor), where no part of `rest` is a multiple of the divisor.
Dim divide_remainder(const Dim& rest, int64_t divisor) {
  const Bounds bounds = bounds_of(rest);
  if (bounds.low >= 0 && bounds.high < divisor) return 0;

  // A factor of the divisor and of all terms cancels; the offset cannot carry past it.
  const Dim terms = rest - rest.offset();
  if (const int64_t common = common_factor(terms, divisor).offset(); common > 1) {
    return floor_div(exact_div(terms, common).value() + rest.offset() / common, divisor / common);
  }
  // floor((floor(x / a) + c) / b) is floor((x + c * a) / (a * b)), which keeps strides flat.
  if (const Atom* inner = as_atom(terms, Kind::FloorDiv);
      inner && inner->operands[1].is_constant()) {
    const Dim& a = inner->operands[1];
    if (a.offset() > 0) return floor_div(inner->operands[0] + a * rest.offset(), a * divisor);
  }
  return make_atom(Kind::FloorDiv, {rest, divisor});
}

Dim divide_by_positive(const Dim& dividend, int64_t divisor) {
  Dim whole = floor_quotient(dividend.offset(), divisor);
  const int64_t remainder = dividend.offset() % divisor;
  Dim rest = remainder < 0 ? remainder + divisor : remainder;
  for (Term term : terms_of(dividend)) {
    if (term.coefficient % divisor == 0) {
      term.coefficient /= divisor;
      whole = whole + dim_of(term);
    } else {
      rest = rest + dim_of(term);
    }
  }
  return whole + divide_remainder(rest, divisor);
}

/// The operands of an associative operation, with nested ones spliced in and without those that
/// another makes redundant.
Dim combine(Kind kind, const Dim& a, const Dim& b, bool (*absorbs)(const Dim&, const Dim&)) {
  if (a == b || absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  const auto operands_of = [&](const Dim& side) {
    const Atom* nested = as_atom(side, kind);
    return nested ? nested->operands : Dims{side};
  };
  // Proofs are costly, and the operands of one side were compared when it was made.
  Dims kept = operands_of(a);
  for (const Dim& operand : operands_of(b)) {
    const auto covers = [&](const Dim& other) { return absorbs(other, operand); };
    if (std::ranges::count(kept, operand) > 0 || std::ranges::any_of(kept, covers)) continue;
    std::erase_if(kept, [&](const Dim& other) { return absorbs(operand, other); });
    kept.push_back(operand);
  }
  if (kept.size() == 1) return kept[0];
  std::sort(kept.begin(), kept.end());
  return make_atom(kind, std::move(kept));
}

/// Whether broadcasting gives `a` whenever it succeeds: `a` is never 1, or `b` is 1 when `a` is.
bool decides_broadcast(const Dim& a, const Dim& b) {
  if (b == 1) return true;
  if (a.is_constant() || b.is_constant()) return a.is_constant() && a != 1;
  if (provably_le(2, a) || (provably_le(1, b) && provably_le(b, a))) return true;
  if (const Atom* least = as_atom(b, Kind::Min)) {
    const Dims& operands = least->operands;
    const auto is_no_less = [&](const Dim& operand) {
      return operand == a || provably_le(1, operand);
    };
    if (std::count(operands.begin(), operands.end(), a) > 0 &&
        std::all_of(operands.begin(), operands.end(), is_no_less)) {
      return true;
    }
  }
  // A product of sizes is 1 only if each of them is.
  if (terms_of(a).size() != 1 || a.offset() != 0) return false;
  const Term& term = terms_of(a)[0];
  if (term.coefficient != 1) return true;
  const auto is_in_a = [&](const AtomPtr& symbol) { return contains(a, *symbol); };
  if (!std::ranges::all_of(symbols_of(b), is_in_a)) return false;
  const auto one_for_factors = [&](const AtomPtr& atom) -> std::optional<Dim> {
    const auto is_atom = [&](const AtomPtr& factor) { return dim_of(factor) == dim_of(atom); };
    const bool is_factor = std::any_of(term.factors.begin(), term.factors.end(), is_atom);
    return is_factor && bounds_of(dim_of(atom)).low >= 0 ? std::optional<Dim>(1) : std::nullopt;
  };
  return substitute(b, one_for_factors) == 1;
}

void collect_symbols(const Dim& dim, std::vector<AtomPtr>& symbols) {
  for (const Term& term : terms_of(dim)) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Kind::Symbol) symbols.push_back(atom);
      for (const Dim& operand : atom->operands) collect_symbols(operand, symbols);
    }
  }
}

using Replacement = std::function<std::optional<Dim>(const AtomPtr&)>;

/// Absent if nothing changes.
std::optional<Dim> substitute_atom(const AtomPtr& atom, const Replacement& replacement) {
  if (auto replaced = replacement(atom)) return replaced;
  if (atom->operands.empty()) return std::nullopt;
  Dims operands;
  for (const Dim& operand : atom->operands) operands.push_back(substitute(operand, replacement));
  if (operands == atom->operands) return std::nullopt;
  return apply_operation(atom->kind, operands);
}

using SymbolValues = std::function<std::optional<int64_t>(const Atom&)>;

std::optional<int64_t> evaluate_operation(Kind kind, int64_t a, int64_t b) {
  if (kind == Kind::Min) return std::min(a, b);
  if (kind == Kind::Max) return std::max(a, b);
  if (kind == Kind::FloorDiv) {
    if (b > 0) return floor_quotient(a, b);
    return floor_div(a, b).constant();
  }
  if (a != b && a != 1 && b != 1) return std::nullopt;
  return a == 1 ? b : a;
}

// Searches for sizes call this millions of times, so it works on numbers and not on Dims.
std::optional<int64_t> evaluate_atom(const Atom& atom, const SymbolValues& value_of) {
  if (atom.kind == Kind::Overflow) return std::nullopt;
  if (atom.kind == Kind::Symbol) return value_of(atom);
  std::optional<int64_t> result = evaluate(atom.operands[0], value_of);
  for (size_t index = 1; result && index < atom.operands.size(); ++index) {
    const auto next = evaluate(atom.operands[index], value_of);
    result = next ? evaluate_operation(atom.kind, *result, *next) : std::nullopt;
  }
  return result;
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 0) return make_atom(Kind::FloorDiv, {a, b});
  if (auto quotient = exact_div(a, b)) return *quotient;
  if (b.is_constant()) {
    return b.offset() > 0 ? divide_by_positive(a, b.offset()) : floor_div(0 - a, 0 - b);
  }
  // Where the quotient exists the divisor is not 0, and so neither is any of its factors.
  if (const Dim common = common_factor(a, b); common != 1) {
    const auto dividend = exact_div(a, common);
    const auto divisor = exact_div(b, common);
    if (dividend && divisor) return floor_div(*dividend, *divisor);
  }
  return make_atom(Kind::FloorDiv, {a, b});
}

Dim min_of(const Dim& a, const Dim& b) { return combine(Kind::Min, a, b, provably_le); }

Dim max_of(const Dim& a, const Dim& b) {
  return combine(Kind::Max, a, b, [](const Dim& x, const Dim& y) { return provably_le(y, x); });
}

Dims broadcast_operands(const Dim& dim) {
  const Atom* atom = as_atom(dim, Atom::Kind::Broadcast);
  return atom ? atom->operands : Dims{dim};
}

Dim broadcast_of(const Dim& a, const Dim& b) {
  return combine(Kind::Broadcast, a, b, decides_broadcast);
}

Dim apply_operation(Kind kind, std::span<const Dim> operands) {
  if (kind == Kind::FloorDiv) return floor_div(operands[0], operands[1]);
  const auto operation = kind == Kind::Min ? min_of : kind == Kind::Max ? max_of : broadcast_of;
  Dim result = operands[0];
  for (const Dim& operand : operands.subspan(1)) result = operation(result, operand);
  return result;
}

std::vector<AtomPtr> symbols_of(const Dim& dim) {
  std::vector<AtomPtr> symbols;
  collect_symbols(dim, symbols);
  std::sort(symbols.begin(), symbols.end(),
            [](const AtomPtr& a, const AtomPtr& b) { return a->number < b->number; });
  symbols.erase(std::unique(symbols.begin(), symbols.end()), symbols.end());
  return symbols;
}

bool contains(const Dim& dim, const Atom& atom) {
  for (const Term& term : terms_of(dim)) {
    for (const AtomPtr& factor : term.factors) {
      if (factor->hash == atom.hash) return true;
      for (const Dim& operand : factor->operands) {
        if (contains(operand, atom)) return true;
      }
    }
  }
  return false;
}

bool is_zero_whenever(const Dim& dim, const Dim& zero) {
  if (zero.is_constant()) return dim == 0 || zero != 0;
  const Dim common = common_factor(zero, 0);
  const Dim number = common.is_constant() ? common : terms_of(common)[0].coefficient;
  return exact_div(dim * number, zero).has_value();
}

Dim substitute(const Dim& dim, const Replacement& replacement) {
  Dim result = dim;
  for (const Term& term : terms_of(dim)) {
    std::optional<Dim> new_term;
    for (size_t index = 0; index < term.factors.size(); ++index) {
      const std::optional<Dim> replaced = substitute_atom(term.factors[index], replacement);
      if (!replaced && !new_term) continue;
      if (!new_term) {
        const auto kept = std::span(term.factors).first(index);
        new_term = dim_of(Term{term.coefficient, {kept.begin(), kept.end()}});
      }
      new_term = *new_term * (replaced ? *replaced : dim_of(term.factors[index]));
    }
    if (new_term) result = result - dim_of(term) + *new_term;
  }
  return result;
}

std::optional<int64_t> evaluate(const Dim& dim, const SymbolValues& value_of) {
  int64_t sum = dim.offset();
  for (const Term& term : terms_of(dim)) {
    int64_t value = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const auto factor = evaluate_atom(*atom, value_of);
      if (!factor || __builtin_mul_overflow(value, *factor, &value)) return std::nullopt;
    }
    if (__builtin_add_overflow(sum, value, &sum)) return std::nullopt;
  }
  return sum;
}

}  // namespace onnx_opt
