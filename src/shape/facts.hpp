#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "shape/analysis.hpp"
#include "shape/symbols.hpp"

namespace onnx_opt {

/// What is known about the symbols while one graph runs. An equality is kept as a substitution, and
/// an inequality in the symbols themselves. The `require` functions state what holds on every run
/// that succeeds; what may only be assumed waits until nothing more can be proved.
class SizeFacts {
 public:
  /// `outer` holds what is known around a subgraph, and is null for the main graph.
  SizeFacts(SymbolTable& symbols, const SizeFacts* outer) : symbols_(symbols), outer_(outer) {}

  SymbolTable& symbols() { return symbols_; }
  /// `dim` with every known equality applied.
  Dim resolve(const Dim& dim) const { return resolve(dim, 0); }

  void require_equal(const Dim& a, const Dim& b);
  void require_at_most(const Dim& a, const Dim& b);
  void require_positive(const Dim& size);
  void require_broadcast(const Dim& a, const Dim& b);
  void require_multiple(const Dim& size, const Dim& divisor);
  /// A Reshape would read a `size` of 0 as "copy this axis", and is taken not to. If no such run
  /// could give what the target says, `size` is also taken to be positive.
  void note_reshape_size(const Dim& size, bool zero_is_never_meant);

  /// Enters a subgraph, and learns its facts again in the terms that are now used around it.
  void reopen();
  /// Swaps what the symbols hold outside a subgraph and inside it.
  void exchange_bounds();

  void begin_pass();
  /// Whether the pass over the graph that just ended calls for another.
  bool end_pass();

  bool equal_only_by_name(const Dim& size) const;
  bool rests_on_assumptions() const;
  void list_assumptions(std::vector<std::string>& sentences) const;
  std::vector<SizeConstraint> constraints() const;

 private:
  /// Two input axes of one name that the graph brings together.
  struct Namesakes {
    AtomPtr kept;
    AtomPtr merged;
    bool by_broadcast = false;
  };
  struct Substitution {
    AtomPtr atom;
    Dim replacement;
  };

  struct SymbolFacts {
    Bounds bounds;
    Dims nonnegative;
  };

  Dim resolve(const Dim& dim, int depth) const;
  const Dim* replacement_for(const Atom& atom) const;
  bool has_substitutions() const;
  bool solve(const Dim& zero);
  void substitute_for(const AtomPtr& atom, const Dim& replacement);
  void restate_substitutions();
  void record(const Dim& nonnegative);

  /// Plans to merge the namesakes in `a` and `b`, if `fit` holds for the two sizes after that.
  void meet(const Dim& a, const Dim& b, bool (*fit)(const Dim&, const Dim&), bool by_broadcast);
  void meet_through(const Dim& partner, const Dim& size);
  void merge_namesakes();
  void assume_reshape_sizes();

  SymbolTable& symbols_;
  const SizeFacts* outer_;
  /// By the hash of the atom.
  std::unordered_map<uint64_t, Substitution> substitutions_;
  /// Those for atoms with operands, which later substitutions may respell.
  std::vector<Substitution> compound_substitutions_;
  /// To be merged once nothing more can be proved.
  std::vector<Namesakes> namesakes_;

  // Of a subgraph: all that was learned, in order, and the symbols on the other side of its border.
  std::vector<Substitution> equalities_;
  Dims inequalities_;
  std::map<AtomPtr, SymbolFacts> other_side_;

  // Of the current pass.
  bool learned_ = false;
  std::set<SizeConstraint> constraints_;
  std::map<Dim, Dim> first_broadcast_against_;
  std::map<Dim, bool> reshape_sizes_;

  // What was assumed.
  std::vector<Namesakes> merged_;
  bool assumes_nonzero_reshape_size_ = false;
};

}  // namespace onnx_opt
