#include "shape/facts.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace onnx_opt {
namespace {

using Kind = SizeConstraint::Kind;

/// Substitutions refer to one another only in short chains.
constexpr int kMaxResolveDepth = 32;

bool are_equal(const Dim& a, const Dim& b) { return a == b; }
bool divides(const Dim& size, const Dim& divisor) { return exact_div(size, divisor).has_value(); }
bool broadcast_is_decided(const Dim& a, const Dim& b) {
  return !as_atom(broadcast_of(a, b), Atom::Kind::Broadcast);
}

/// An equivalent of `zero == 0` without the factors that cannot be 0.
Dim without_nonzero_factors(const Dim& zero) {
  const Dim common = common_factor(zero, 0);
  Term nonzero{.coefficient = common.offset()};
  if (!common.is_constant()) nonzero = terms_of(common)[0];
  std::erase_if(nonzero.factors, [](const AtomPtr& atom) { return !provably_le(1, dim_of(atom)); });
  return exact_div(zero, dim_of(nonzero)).value_or(zero);
}

Dim positive_terms(const Dim& dim) {
  Dim sum = 0;
  for (const Term& term : terms_of(dim)) sum = sum + (term.coefficient > 0 ? dim_of(term) : 0);
  return sum;
}

std::vector<AtomPtr> symbols_only_in(const Dim& dim, const Dim& other) {
  std::vector<AtomPtr> symbols = symbols_of(dim);
  std::erase_if(symbols, [&](const AtomPtr& symbol) { return contains(other, *symbol); });
  return symbols;
}

void add_once(std::vector<std::string>& list, std::string item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(std::move(item));
}

}  // namespace

bool SizeFacts::has_substitutions() const {
  return !substitutions_.empty() || (outer_ && outer_->has_substitutions());
}

const Dim* SizeFacts::replacement_for(const Atom& atom) const {
  const auto found = substitutions_.find(atom.hash);
  if (found != substitutions_.end()) return &found->second.replacement;
  return outer_ ? outer_->replacement_for(atom) : nullptr;
}

Dim SizeFacts::resolve(const Dim& dim, int depth) const {
  if (dim.is_constant() || !has_substitutions() || depth > kMaxResolveDepth) return dim;
  bool changed = false;
  const Dim result = substitute(dim, [&](const AtomPtr& atom) -> std::optional<Dim> {
    const Dim* replacement = replacement_for(*atom);
    changed |= replacement != nullptr;
    return replacement ? std::optional(*replacement) : std::nullopt;
  });
  return changed ? resolve(result, depth + 1) : result;
}

void SizeFacts::require_equal(const Dim& left, const Dim& right) {
  if (left == right) return;
  const Dim a = resolve(left);
  const Dim b = resolve(right);
  const Dim difference = a - b;
  if (difference.is_constant()) return;
  const Dims parts_of_a = broadcast_operands(a);
  const Dims parts_of_b = broadcast_operands(b);
  const bool solved = solve(without_nonzero_factors(difference));
  if (!solved) constraints_.insert({Kind::Equal, a, b});
  if (solved && parts_of_a.size() + parts_of_b.size() == 2) return;
  for (const Dim& x : parts_of_a) {
    for (const Dim& y : parts_of_b) {
      // Terms that both sides have would hide the namesakes in the others.
      const Dim surplus = positive_terms(x - y);
      meet(x, y, are_equal, false);
      meet(surplus, surplus - (x - y), are_equal, false);
    }
  }
}

// Solves for the atom that says least: a data-dependent symbol, then an operation such as a
// broadcast, then an input axis. So sizes come to be spelled in the first axes of the inputs.
bool SizeFacts::solve(const Dim& zero) {
  const std::vector<AtomPtr> symbols = symbols_of(zero);
  if (symbols.empty()) return false;
  const bool over_inputs = symbols_.is_input_axis(*symbols.back());
  std::optional<Substitution> best;
  std::pair<int, int64_t> best_rank;
  for (const Term& term : terms_of(zero)) {
    if (term.factors.size() != 1 || (term.coefficient != 1 && term.coefficient != -1)) continue;
    const AtomPtr& atom = term.factors[0];
    const Dim solution = (dim_of(term) - zero) * term.coefficient;
    if (contains(solution, *atom)) continue;
    if (!over_inputs && !contains(dim_of(atom), *symbols.back())) continue;
    std::pair<int, int64_t> rank{2, atom->weight};
    if (atom->kind == Atom::Kind::Symbol) {
      // total = past + new is worth more than past = total - new.
      rank = {!over_inputs ? 3 : provably_le(0, solution) ? 1 : 0, atom->number};
    }
    if (!best || rank >= best_rank) {
      best = {atom, solution};
      best_rank = rank;
    }
  }
  if (best) substitute_for(best->atom, best->replacement);
  return best.has_value();
}

void SizeFacts::substitute_for(const AtomPtr& atom, const Dim& replacement) {
  substitutions_.insert({atom->hash, {atom, replacement}});
  if (!atom->operands.empty()) compound_substitutions_.push_back({atom, replacement});
  if (outer_) equalities_.push_back({atom, replacement});
  learned_ = true;

  const Bounds bounds = bounds_of(dim_of(atom));
  if (bounds.low != Bounds::kLowest) record(replacement - bounds.low);
  if (bounds.high != Bounds::kHighest) record(bounds.high - replacement);
  for (const Dim& fact : Dims(atom->nonnegative)) record(fact);
  for (const Dim& operand : atom->operands) {
    if (atom->kind == Atom::Kind::Min) record(operand - replacement);
    if (atom->kind == Atom::Kind::Max) record(replacement - operand);
  }
}

// broadcast(a, b) = c says nothing of broadcast(a, d), which is how it reads once b = d is known.
void SizeFacts::restate_substitutions() {
  for (const auto& [atom, replacement] : std::exchange(compound_substitutions_, {})) {
    Dims operands;
    for (const Dim& operand : atom->operands) operands.push_back(resolve(operand));
    if (operands == atom->operands) {
      compound_substitutions_.push_back({atom, replacement});
    } else {
      require_equal(apply_operation(atom->kind, operands), replacement);
    }
  }
}

void SizeFacts::record(const Dim& nonnegative) {
  if (nonnegative.is_constant()) return;
  const Dim fact = resolve(nonnegative);
  if (outer_) {
    for (const AtomPtr& symbol : symbols_of(fact))
      other_side_.try_emplace(symbol, SymbolFacts{symbol->bounds, symbol->nonnegative});
  }
  if (!record_nonnegative(fact)) return;
  learned_ = true;
  if (outer_) inequalities_.push_back(fact);
}

void SizeFacts::exchange_bounds() {
  for (auto& [symbol, other] : other_side_) {
    std::swap(symbol->bounds, other.bounds);
    std::swap(symbol->nonnegative, other.nonnegative);
  }
}

void SizeFacts::reopen() {
  substitutions_.clear();
  compound_substitutions_.clear();
  other_side_.clear();
  const Dims inequalities = std::exchange(inequalities_, {});
  for (const auto& [atom, replacement] : std::exchange(equalities_, {}))
    require_equal(dim_of(atom), replacement);
  for (const Dim& fact : inequalities) record(fact);
}

void SizeFacts::require_at_most(const Dim& a, const Dim& b) { record(b - a); }

void SizeFacts::require_positive(const Dim& unresolved) {
  const Dim size = resolve(unresolved);
  if (size.is_constant() || bounds_of(size).low >= 1) return;
  // Where a product is not 0, no factor is.
  const Dim common = common_factor(size, 0);
  for (const Term& term : terms_of(common)) {
    for (const AtomPtr& atom : term.factors) {
      if (provably_le(0, dim_of(atom))) record(dim_of(atom) - 1);
    }
  }
  const auto rest = exact_div(size, common);
  record(rest && provably_le(0, common) ? *rest - 1 : size - 1);
}

void SizeFacts::require_broadcast(const Dim& left, const Dim& right) {
  if (left == right || left == 1 || right == 1) return;
  const Dim a = resolve(left);
  const Dim b = resolve(right);
  if (a == b) return;
  if (provably_le(2, a) && provably_le(2, b)) return require_equal(a, b);
  constraints_.insert({Kind::Broadcast, a, b});
  for (const auto& [size, other] : {std::pair(a, b), std::pair(b, a)}) {
    if (size.is_constant() && size.offset() > 1) require_positive(other);
    // A slice that a table cuts short no longer fits the axis that it was sized for.
    const Atom* least = as_atom(other, Atom::Kind::Min);
    if (least && least->operands.size() == 2 && least->operands[1] == size &&
        provably_le(2, least->operands[0])) {
      require_at_most(size, least->operands[0]);
    }
    // So does a mask that is cut to the length of the keys. One that is an input may be fed with 1.
    for (const Dim& limit : least ? least->operands : Dims())
      meet(limit, size, are_equal, as_atom(limit) != nullptr);
    meet_through(size, other);
  }
  for (const Dim& x : broadcast_operands(a)) {
    for (const Dim& y : broadcast_operands(b)) meet(x, y, broadcast_is_decided, true);
  }
}

void SizeFacts::require_multiple(const Dim& size, const Dim& divisor) {
  const Dim a = resolve(size);
  const Dim b = resolve(divisor);
  if (divides(a, b)) return;
  constraints_.insert({Kind::Multiple, a, b});
  meet(a, b, divides, false);
}

void SizeFacts::meet(const Dim& a, const Dim& b, bool (*fit)(const Dim&, const Dim&),
                     bool by_broadcast) {
  const std::vector<AtomPtr> in_a = symbols_only_in(a, b);
  const std::vector<AtomPtr> in_b = symbols_only_in(b, a);
  std::vector<Namesakes> pairs;
  for (const AtomPtr& x : in_a) {
    const std::string& name = symbols_.declared_name(*x);
    const auto has_name = [&](const AtomPtr& y) { return symbols_.declared_name(*y) == name; };
    if (name.empty() || std::ranges::count_if(in_a, has_name) != 1) continue;
    if (std::ranges::count_if(in_b, has_name) != 1) continue;
    const AtomPtr& y = *std::ranges::find_if(in_b, has_name);
    pairs.push_back(x->number < y->number ? Namesakes{x, y, by_broadcast}
                                          : Namesakes{y, x, by_broadcast});
  }
  const auto merge = [&](const AtomPtr& atom) -> std::optional<Dim> {
    const auto pair = std::ranges::find(pairs, atom, &Namesakes::merged);
    return pair == pairs.end() ? std::nullopt : std::optional(dim_of(pair->kept));
  };
  if (!pairs.empty() && fit(substitute(a, merge), substitute(b, merge))) {
    namesakes_.insert(namesakes_.end(), pairs.begin(), pairs.end());
  }
}

// The caches of all layers meet in the one mask that is added to their scores.
void SizeFacts::meet_through(const Dim& partner, const Dim& size) {
  if (partner.is_constant() || size.is_constant()) return;
  meet(first_broadcast_against_.emplace(partner, size).first->second, size, are_equal, false);
}

void SizeFacts::merge_namesakes() {
  for (const Namesakes& pair : std::exchange(namesakes_, {})) {
    const Dim difference = resolve(dim_of(pair.kept) - dim_of(pair.merged));
    if (!difference.is_constant() && solve(difference)) merged_.push_back(pair);
  }
}

void SizeFacts::note_reshape_size(const Dim& size, bool zero_is_never_meant) {
  reshape_sizes_[size] |= zero_is_never_meant;
}

void SizeFacts::assume_reshape_sizes() {
  for (const auto& [size, zero_is_never_meant] : reshape_sizes_) {
    if (provably_le(1, size)) continue;
    assumes_nonzero_reshape_size_ = true;
    if (zero_is_never_meant) require_positive(size);
  }
}

void SizeFacts::begin_pass() {
  learned_ = false;
  constraints_.clear();
  first_broadcast_against_.clear();
  reshape_sizes_.clear();
}

bool SizeFacts::end_pass() {
  if (!learned_) merge_namesakes();
  if (!learned_) assume_reshape_sizes();
  if (learned_) restate_substitutions();
  return learned_;
}

bool SizeFacts::equal_only_by_name(const Dim& size) const {
  const Dim resolved = resolve(size);
  for (const SizeFacts* facts = this; facts; facts = facts->outer_) {
    const auto is_merged_into_size = [&](const Namesakes& pair) {
      const auto is_in_size = [&](const AtomPtr& symbol) { return contains(resolved, *symbol); };
      return pair.by_broadcast &&
             std::ranges::any_of(symbols_of(resolve(dim_of(pair.kept))), is_in_size);
    };
    if (std::ranges::any_of(facts->merged_, is_merged_into_size)) return true;
  }
  return false;
}

bool SizeFacts::rests_on_assumptions() const {
  return !merged_.empty() || assumes_nonzero_reshape_size_;
}

// The sentences do not depend on how far the graph has been rewritten, so the analyses of several
// rounds give the same ones.
void SizeFacts::list_assumptions(std::vector<std::string>& sentences) const {
  for (const Namesakes& pair : merged_) {
    add_once(sentences, text("the input axes named '{}' are equal where they meet",
                             symbols_.declared_name(*pair.kept)));
  }
  if (assumes_nonzero_reshape_size_) {
    add_once(sentences, "no size that is computed for a Reshape is 0, which would copy an axis");
  }
}

std::vector<SizeConstraint> SizeFacts::constraints() const {
  const auto is_over_inputs = [&](const Dim& dim) {
    const std::vector<AtomPtr> symbols = symbols_of(dim);
    return symbols.empty() || symbols_.is_input_axis(*symbols.back());
  };
  std::set<SizeConstraint> kept;
  const auto keep = [&](Kind kind, const Dim& a, const Dim& b) {
    if (is_over_inputs(a) && is_over_inputs(b) && !(a - b).is_constant()) kept.insert({kind, a, b});
  };
  for (const auto& [kind, a, b] : constraints_) keep(kind, resolve(a), resolve(b));
  // What was learned no longer shows in the last pass.
  for (const auto& [atom, replacement] : equalities_) keep(Kind::Equal, dim_of(atom), replacement);
  for (const Dim& fact : inequalities_) keep(Kind::AtMost, 0, fact);
  if (outer_) return {kept.begin(), kept.end()};
  for (const auto& [atom, replacement] : compound_substitutions_) {
    keep(Kind::Equal, dim_of(atom), resolve(replacement));
  }
  for (const Dim& axis : symbols_.input_axes()) {
    const Atom& symbol = *as_atom(axis);
    const Dim size = resolve(axis);
    if (symbol.bounds.low > 0 || !as_atom(size)) keep(Kind::AtMost, symbol.bounds.low, size);
    if (symbol.bounds.high != Bounds::kHighest) keep(Kind::AtMost, size, symbol.bounds.high);
    for (const Dim& fact : symbol.nonnegative) keep(Kind::AtMost, 0, resolve(fact));
  }
  return {kept.begin(), kept.end()};
}

}  // namespace onnx_opt
