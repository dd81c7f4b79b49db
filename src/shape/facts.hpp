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

/// What is known about the symbols of a model. An equality is kept as a substitution, and an
/// inequality in the symbols themselves. The `require` functions state what holds on every run that
/// succeeds; what may only be assumed waits until nothing more can be proved.
class SizeFacts {
 public:
  explicit SizeFacts(const Graph& main_graph) : symbols_(main_graph) {}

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
  void assume_positive(const Dim& size, const std::string& reason);

  void begin_pass();
  /// Whether the pass over the graph that just ended calls for another.
  bool end_pass();

  bool equal_only_by_name(const Dim& size) const;
  std::vector<std::string> assumptions() const;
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

  Dim resolve(const Dim& dim, int depth) const;
  bool solve(const Dim& zero);
  void substitute_for(const AtomPtr& atom, const Dim& replacement);
  void restate_substitutions();
  void record(const Dim& nonnegative);

  /// Plans to merge the namesakes in `a` and `b`, if `fit` holds for the two sizes after that.
  void meet(const Dim& a, const Dim& b, bool (*fit)(const Dim&, const Dim&), bool by_broadcast);
  void meet_through(const Dim& partner, const Dim& size);
  void merge_namesakes();
  void assume_reshape_sizes();

  SymbolTable symbols_;
  /// By the hash of the atom.
  std::unordered_map<uint64_t, Substitution> substitutions_;
  /// Those for atoms with operands, which later substitutions may respell.
  std::vector<Substitution> compound_substitutions_;
  /// To be merged once nothing more can be proved.
  std::vector<Namesakes> namesakes_;

  // Of the current pass.
  bool learned_ = false;
  std::set<SizeConstraint> constraints_;
  std::map<Dim, Dim> first_broadcast_against_;
  std::map<Dim, bool> reshape_sizes_;

  // What was assumed.
  std::vector<Namesakes> merged_;
  bool assumes_nonzero_reshape_size_ = false;
  std::vector<std::pair<Dim, std::string>> positive_sizes_;
};

}  // namespace onnx_opt
