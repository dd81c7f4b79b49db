// Polynomial arithmetic, order and printing. The other operations are in dim_operations.cpp.

#include "ir/dim.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/text.hpp"
#include "ir/dim_terms.hpp"

namespace onnx_opt {
namespace {

/// Keeps every operation on a Dim cheap, and its recursion shallow, however long the graph is.
constexpr int64_t kMaxWeight = 64;

using Factors = std::vector<AtomPtr>;

uint64_t mix(uint64_t seed, uint64_t value) {
  uint64_t x = (seed ^ (seed >> 29)) * 0x9e3779b97f4a7c15ULL + value + 1;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

std::strong_ordering compare_atoms(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->kind == Atom::Kind::Symbol) return a->number <=> b->number;
  if (a->kind == Atom::Kind::Overflow) return a->hash <=> b->hash;
  return a->operands <=> b->operands;
}

bool atom_less(const AtomPtr& a, const AtomPtr& b) { return compare_atoms(a, b) < 0; }

/// Graded lexicographic order, which long division relies on.
std::strong_ordering compare_factors(const Factors& a, const Factors& b) {
  if (a.size() != b.size()) return b.size() <=> a.size();
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                compare_atoms);
}

/// The terms, with the offset as a last term that has no factors.
std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms(terms_of(dim).begin(), terms_of(dim).end());
  if (dim.offset() != 0) terms.push_back({.coefficient = dim.offset()});
  return terms;
}

/// Needs terms in normal form.
Dim assemble(int64_t offset, std::vector<Term> terms) {
  if (terms.empty()) return offset;
  auto sum = std::make_shared<DimTerms>();
  sum->terms = std::move(terms);
  for (const Term& term : sum->terms) {
    sum->hash = mix(sum->hash, term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      sum->hash = mix(sum->hash, atom->hash);
      sum->weight += atom->weight;
    }
  }
  return {offset, std::move(sum)};
}

Dim with_offset(const Dim& dim, int64_t offset) {
  return {offset, dim.terms() ? dim.terms()->shared_from_this() : nullptr};
}

/// Absent if a coefficient overflows or the result is too large to keep.
std::optional<Dim> sum_of(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return compare_factors(a.factors, b.factors) < 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (merged.empty() || compare_factors(merged.back().factors, term.factors) != 0) {
      merged.push_back(std::move(term));
    } else if (int64_t& total = merged.back().coefficient;
               __builtin_add_overflow(total, term.coefficient, &total)) {
      return std::nullopt;
    }
  }
  int64_t offset = 0;
  if (!merged.empty() && merged.back().factors.empty()) {
    offset = merged.back().coefficient;
    merged.pop_back();
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim sum = assemble(offset, std::move(merged));
  if (sum.terms() && sum.terms()->weight > kMaxWeight) return std::nullopt;
  return sum;
}

Dim overflow_atom(uint64_t hash, Bounds bounds) {
  return dim_of(
      std::make_shared<Atom>(Atom{.kind = Atom::Kind::Overflow, .hash = hash, .bounds = bounds}));
}

/// Stands for `a operation b`, where that cannot be written out.
Dim overflowed(char operation, const Dim& a, const Dim& b) {
  const bool nonnegative = operation != '-' && bounds_of(a).low >= 0 && bounds_of(b).low >= 0;
  return overflow_atom(mix(mix(operation, a.hash()), b.hash()),
                       nonnegative ? Bounds{.low = 0} : Bounds{});
}

std::optional<Term> divide_term(const Term& a, const Term& b) {
  if (a.coefficient == Bounds::kLowest || a.coefficient % b.coefficient != 0) return std::nullopt;
  Term quotient{.coefficient = a.coefficient / b.coefficient};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), atom_less);
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

bool is_identifier(const std::string& name) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '.'; };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::all_of(name.begin(), name.end(), is_word);
}

/// An axis may be called "a+b" or "3", which must not read as that expression.
std::string quoted_if_needed(const std::string& name) {
  if (is_identifier(name)) return name;
  std::string quoted = "'";
  for (const char c : name) quoted.append(c == '\'' ? 2 : 1, c);
  return quoted + "'";
}

std::string expression_text(const Dim& dim);

std::string operands_text(std::span<const Dim> operands) {
  std::vector<std::string> parts;
  for (const Dim& operand : operands) parts.push_back(expression_text(operand));
  return join(parts, ",");
}

std::string atom_text(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::Symbol:
      return quoted_if_needed(atom.name);
    case Atom::Kind::FloorDiv:
      return text("div({})", operands_text(atom.operands));
    case Atom::Kind::Min:
      return text("min({})", operands_text(atom.operands));
    case Atom::Kind::Max:
      return text("max({})", operands_text(atom.operands));
    case Atom::Kind::Broadcast:
      return text("broadcast({})", operands_text(atom.operands));
    case Atom::Kind::Overflow:
      break;
  }
  return text("expression({:x})", atom.hash);
}

std::string expression_text(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.offset());
  std::string result;
  for (const Term& term : all_terms(dim)) {
    if (!result.empty() && term.coefficient > 0) result += '+';
    std::vector<std::string> parts;
    if (term.coefficient == -1 && !term.factors.empty()) {
      result += '-';
    } else if (term.coefficient != 1 || term.factors.empty()) {
      parts.push_back(std::to_string(term.coefficient));
    }
    for (const AtomPtr& atom : term.factors) parts.push_back(atom_text(*atom));
    result += join(parts, "*");
  }
  return result;
}

}  // namespace

Dim::Dim(int64_t constant, std::shared_ptr<const DimTerms> terms)
    : constant_(constant), terms_(std::move(terms)) {}

std::string Dim::to_string() const {
  // Expressions have spaces only between quotes, so a name like "past + new" can stand as it is.
  const Atom* symbol = as_atom(*this, Atom::Kind::Symbol);
  if (symbol && symbol->name.find(' ') != std::string::npos &&
      symbol->name.find('\'') == std::string::npos) {
    return symbol->name;
  }
  return expression_text(*this);
}

size_t Dim::hash() const { return mix(terms_ ? terms_->hash : 0, constant_); }

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return a.terms_ && b.terms_ && a.terms_->hash == b.terms_->hash && (a <=> b) == 0;
}

std::strong_ordering operator<=>(const Dim& a, const Dim& b) {
  if (a.terms_ != b.terms_) {
    const auto x = terms_of(a);
    const auto y = terms_of(b);
    const auto order = std::lexicographical_compare_three_way(
        x.begin(), x.end(), y.begin(), y.end(), [](const Term& s, const Term& t) {
          const auto by_factors = compare_factors(s.factors, t.factors);
          return by_factors != 0 ? by_factors : s.coefficient <=> t.coefficient;
        });
    if (order != 0) return order;
  }
  return a.constant_ <=> b.constant_;
}

Dim make_symbol(int64_t number, std::string name, Bounds bounds) {
  return dim_of(std::make_shared<Atom>(
      Atom{.number = number, .name = std::move(name), .hash = mix(0, number), .bounds = bounds}));
}

Dim dim_of(const AtomPtr& atom) { return assemble(0, {Term{.factors = {atom}}}); }

Dim dim_of(const Term& term) {
  return term.factors.empty() || term.coefficient == 0 ? Dim(term.coefficient)
                                                       : assemble(0, {term});
}

Dim make_atom(Atom::Kind kind, Dims operands) {
  auto atom = std::make_shared<Atom>(Atom{.kind = kind, .operands = std::move(operands)});
  atom->hash = static_cast<uint64_t>(kind);
  for (const Dim& operand : atom->operands) {
    atom->hash = mix(atom->hash, operand.hash());
    if (operand.terms()) atom->weight += operand.terms()->weight;
  }
  const Dim dim = dim_of(atom);
  return atom->weight > kMaxWeight ? overflow_atom(atom->hash, bounds_of(dim)) : dim;
}

std::span<const Term> terms_of(const Dim& dim) {
  return dim.terms() ? std::span<const Term>(dim.terms()->terms) : std::span<const Term>();
}

const Atom* as_atom(const Dim& dim) {
  const auto terms = terms_of(dim);
  const bool single = dim.offset() == 0 && terms.size() == 1 && terms[0].coefficient == 1 &&
                      terms[0].factors.size() == 1;
  return single ? terms[0].factors[0].get() : nullptr;
}

const Atom* as_atom(const Dim& dim, Atom::Kind kind) {
  const Atom* atom = as_atom(dim);
  return atom && atom->kind == kind ? atom : nullptr;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    int64_t offset = 0;
    if (__builtin_add_overflow(a.offset(), b.offset(), &offset)) return overflowed('+', a, b);
    return with_offset(a.is_constant() ? b : a, offset);
  }
  std::vector<Term> terms = all_terms(a);
  for (Term& term : all_terms(b)) terms.push_back(std::move(term));
  const auto sum = sum_of(std::move(terms));
  return sum ? *sum : overflowed('+', a, b);
}

Dim operator-(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    int64_t offset = 0;
    if (__builtin_sub_overflow(a.offset(), b.offset(), &offset)) return overflowed('-', a, b);
    return with_offset(a, offset);
  }
  return a + b * -1;
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (int64_t result = 0; a.is_constant() && b.is_constant()) {
    return __builtin_mul_overflow(a.offset(), b.offset(), &result) ? overflowed('*', a, b) : result;
  }
  std::vector<Term> terms;
  const std::vector<Term> right = all_terms(b);
  for (const Term& x : all_terms(a)) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient, &term.coefficient)) {
        return overflowed('*', a, b);
      }
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), atom_less);
    }
  }
  const auto sum = sum_of(std::move(terms));
  return sum ? *sum : overflowed('*', a, b);
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (b == 1) return a;
  if (a == b) return Dim(1);
  const auto leading_term = [](const Dim& dim) {
    return dim.is_constant() ? Term{.coefficient = dim.offset()} : terms_of(dim)[0];
  };
  const Term divisor = leading_term(b);
  Dim quotient;
  Dim rest = a;
  for (int64_t steps = 0; rest != 0; ++steps) {
    const auto step = divide_term(leading_term(rest), divisor);
    if (!step || steps > kMaxWeight) return std::nullopt;
    quotient = quotient + dim_of(*step);
    rest = rest - dim_of(*step) * b;
  }
  return quotient;
}

Dim common_factor(const Dim& a, const Dim& b) {
  std::vector<Term> terms = all_terms(a);
  for (Term& term : all_terms(b)) terms.push_back(std::move(term));
  Term common{.coefficient = 0, .factors = terms.at(0).factors};
  for (const Term& term : terms) {
    const bool has_magnitude = term.coefficient != Bounds::kLowest;
    common.coefficient = std::gcd(common.coefficient, has_magnitude ? term.coefficient : 1);
    Factors shared;
    std::set_intersection(common.factors.begin(), common.factors.end(), term.factors.begin(),
                          term.factors.end(), std::back_inserter(shared), atom_less);
    common.factors = std::move(shared);
  }
  return dim_of(common);
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

std::optional<std::vector<int64_t>> constants_of(std::span<const Dim> dims) {
  std::vector<int64_t> numbers;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    numbers.push_back(dim.offset());
  }
  return numbers;
}

std::string dims_text(std::span<const Dim> dims) { return "[" + operands_text(dims) + "]"; }

}  // namespace onnx_opt
