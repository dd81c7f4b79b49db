#pragma once

// The inside of a Dim: a polynomial with integer coefficients over atoms. Shape analysis and the
// code that turns sizes back into nodes need this; rules do not.

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.hpp"

namespace onnx_opt {

/// A closed range. The extremes of int64_t stand for "no limit".
struct Bounds {
  static constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

  int64_t low = kLowest;
  int64_t high = kHighest;
};

/// A factor that polynomial arithmetic cannot take apart.
struct Atom {
  /// Overflow stands for an expression that grew too large, and is known by its hash alone.
  enum class Kind { Symbol, FloorDiv, Min, Max, Broadcast, Overflow };

  Kind kind = Kind::Symbol;
  /// Identifies a symbol. Older symbols have lower numbers and sort first.
  int64_t number = 0;
  std::string name;
  /// Dividend and divisor, or else two or more distinct operands in order.
  Dims operands;
  uint64_t hash = 0;
  /// How many atoms this one is made of, itself included.
  int64_t weight = 1;

  /// What is known of a symbol; see record_nonnegative().
  mutable Bounds bounds;
  mutable Dims nonnegative;
};
using AtomPtr = std::shared_ptr<const Atom>;

struct Term {
  int64_t coefficient = 1;
  /// In order; a power repeats its atom.
  std::vector<AtomPtr> factors;
};

struct DimTerms : std::enable_shared_from_this<DimTerms> {
  /// Highest degree first. None is constant or zero, and no two have the same factors.
  std::vector<Term> terms;
  uint64_t hash = 0;
  int64_t weight = 0;
};

/// `number` must be unique among the symbols of a model, and so must `name`.
Dim make_symbol(int64_t number, std::string name, Bounds bounds = {.low = 0});
Dim dim_of(const AtomPtr& atom);
Dim dim_of(const Term& term);
/// The atom of this kind over exactly these operands, with no simplification.
Dim make_atom(Atom::Kind kind, Dims operands);
/// The simplified result of an operation of this kind.
Dim apply_operation(Atom::Kind kind, std::span<const Dim> operands);

/// The terms without the offset.
std::span<const Term> terms_of(const Dim& dim);
/// The atom, if `dim` is nothing else.
const Atom* as_atom(const Dim& dim);
const Atom* as_atom(const Dim& dim, Atom::Kind kind);
/// The sizes that were broadcast to give `dim`.
Dims broadcast_operands(const Dim& dim);
/// The distinct symbols in `dim` at any depth, oldest first.
std::vector<AtomPtr> symbols_of(const Dim& dim);
/// Whether `atom` occurs in `dim` at any depth.
bool contains(const Dim& dim, const Atom& atom);
/// The largest single term, with a positive coefficient, that divides both. Needs a nonzero one.
Dim common_factor(const Dim& a, const Dim& b);
/// Whether `dim` is provably 0 for all sizes at which `zero` is.
bool is_zero_whenever(const Dim& dim, const Dim& zero);

/// Replaces the atoms for which `replacement` has an answer, at any depth, and simplifies.
Dim substitute(const Dim& dim,
               const std::function<std::optional<Dim>(const AtomPtr&)>& replacement);
/// Absent if a symbol has no value, a divisor is 0, or sizes do not broadcast.
std::optional<int64_t> evaluate(const Dim& dim,
                                const std::function<std::optional<int64_t>(const Atom&)>& value_of);

Bounds bounds_of(const Dim& dim);
/// Makes provably_le() and bounds_of() take `dim` to be at least 0. The fact is kept in the symbols
/// of `dim` and refers back to them, so their maker must clear Atom::nonnegative in the end.
/// Returns whether it is news.
bool record_nonnegative(const Dim& dim);

}  // namespace onnx_opt
