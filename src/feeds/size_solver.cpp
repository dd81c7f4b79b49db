#include "feeds/size_solver.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>
#include <unordered_set>

#include "base/text.hpp"
#include "ir/dim_terms.hpp"

namespace onnx_opt {
namespace {

constexpr int64_t kLargestScanned = 4096;
constexpr int64_t kLargestSize = 1 << 20;
constexpr int kMaxSweeps = 6;
/// In atoms, since one constraint may have hundreds.
constexpr int64_t kMaxEvaluations = 4'000'000;
/// Further axes repeat the sizes of earlier ones, so that a model with hundreds stays small.
constexpr int64_t kDistinctSizes = 6;

std::string axis_name(const Port& port, size_t axis) {
  if (!port.axes || axis >= port.axes->size()) return "";
  const std::string& name = (*port.axes)[axis].name;
  return name == "?" || name == "-1" ? "" : name;
}

/// The symbols of `dim`, if it is the difference of two.
std::optional<std::pair<Dim, Dim>> as_difference(const Dim& dim) {
  const auto symbols = symbols_of(dim);
  if (symbols.size() != 2) return std::nullopt;
  const Dim a = dim_of(symbols[0]);
  const Dim b = dim_of(symbols[1]);
  return dim == a - b || dim == b - a ? std::optional(std::pair(a, b)) : std::nullopt;
}

bool is_linear(const Dim& dim) {
  return std::ranges::all_of(terms_of(dim), [](const Term& term) {
    return term.factors.size() == 1 && term.factors[0]->kind == Atom::Kind::Symbol;
  });
}

}  // namespace

/// Goes through the constraints in running order, and mends each broken one by the smallest change
/// that breaks the fewest before it.
class SizeSolver::Search {
 public:
  Search(const SizeSolver& solver, Binding start, const Binding& previous, bool takes_else)
      : solver_(solver), sizes_(std::move(start)), previous_(previous), takes_else_(takes_else) {}

  Binding run() {
    std::vector<bool> is_hopeless(solver_.constraints_.size());
    bool changed = true;
    for (int sweep = 0; changed && sweep < kMaxSweeps; ++sweep) {
      changed = false;
      for (size_t index = 0; index < is_hopeless.size(); ++index) {
        if (is_hopeless[index] || holds(index)) continue;
        is_hopeless[index] = !mend(index);
        changed |= !is_hopeless[index];
      }
    }
    return sizes_;
  }

 private:
  using Group = std::vector<size_t>;

  /// Gives one size to a group of variables. Smaller members make a better move.
  struct Move {
    int broken = 0;
    bool shrinks = false;
    /// The new size, or how much is lost if it shrinks. Sizes that occur twice can hide a fault, so
    /// they count as larger.
    int64_t cost = 0;
    int64_t size = 0;
    Group group;

    auto rank() const { return std::tuple(broken, shrinks, cost); }
  };

  std::optional<int64_t> excess(size_t index) {
    const Dim& amount = solver_.constraints_[index].condition.excess;
    evaluations_ += 1 + (amount.terms() ? amount.terms()->weight : 0);
    return solver_.size_of(amount, sizes_);
  }

  bool holds(size_t index) {
    if (solver_.constraints_[index].condition.is_in_else == !takes_else_) return true;
    const auto amount = excess(index);
    return amount && (solver_.constraints_[index].condition.is_exact ? *amount == 0 : *amount >= 0);
  }

  bool mend(size_t index) {
    Group free;
    for (const size_t variable : solver_.constraints_[index].variables) {
      if (!solver_.variables_[variable].pinned) free.push_back(variable);
    }
    best_ = {.broken = std::numeric_limits<int>::max()};
    for (const size_t variable : free) scan({variable}, index);
    if (free.size() > 1) scan(free, index);
    if (best_.group.empty()) return false;
    for (const size_t variable : best_.group) sizes_[variable] = best_.size;
    return true;
  }

  void scan(const Group& group, size_t index) {
    const Binding before = sizes_;
    // A straight line is mended at its root, or by any size at all.
    const bool is_line = is_linear(solver_.constraints_[index].condition.excess);
    int64_t last = is_line ? std::min(kLargestScanned, 4 * before[group[0]] + 32) : kLargestScanned;
    if (const auto root = linear_root(group, index); root && *root > last) {
      // Where a bound is no whole number, the next size is the first to keep it.
      for (const int64_t size : {*root, *root + 1}) attempt(group, size, index, before);
    }
    for (int64_t size = 1; size <= last && evaluations_ < kMaxEvaluations; ++size) {
      // A move that grows costs at least its size.
      if (best_.rank() <= std::tuple(0, false, size)) break;
      if (attempt(group, size, index, before)) {
        last = std::min(last, 4 * std::max(size, before[group[0]]) + 32);
      }
    }
    sizes_ = before;
  }

  /// Where the constraint's excess is 0, if it is a straight line.
  std::optional<int64_t> linear_root(const Group& group, size_t index) {
    assign(group, 1);
    const auto at_one = excess(index);
    assign(group, 2);
    const auto at_two = excess(index);
    if (!at_one || !at_two || *at_one == *at_two) return std::nullopt;
    const int64_t root = 1 - *at_one / (*at_two - *at_one);
    return root <= kLargestSize ? std::optional(root) : std::nullopt;
  }

  void assign(const Group& group, int64_t size) {
    for (const size_t variable : group) sizes_[variable] = size;
  }

  /// Returns whether the move mends the constraint and breaks none.
  bool attempt(const Group& group, int64_t size, size_t index, const Binding& before) {
    assign(group, size);
    if (!holds(index)) return false;
    Move move{.size = size, .group = group};
    bool repeats = group.size() > 1 || std::ranges::count(before, size) > 0;
    for (const size_t variable : group) {
      move.shrinks |= size < before[variable];
      repeats |= !previous_.empty() && previous_[variable] == size;
    }
    const int64_t price = move.shrinks ? std::abs(before[group[0]] - size) : size;
    move.cost = repeats ? price * 3 : price;
    for (const size_t variable : group) {
      for (const size_t earlier : solver_.variables_[variable].constraints) {
        if (earlier >= index || holds(earlier)) continue;
        ++move.broken;
        if (move.rank() >= best_.rank()) return false;
      }
    }
    const bool is_clean = move.broken == 0;
    if (move.rank() < best_.rank()) best_ = std::move(move);
    return is_clean;
  }

  const SizeSolver& solver_;
  Binding sizes_;
  const Binding& previous_;
  bool takes_else_;
  Move best_;
  int64_t evaluations_ = 0;
};

SizeSolver::SizeSolver(const Model& model, const ShapeAnalysis& shapes,
                       const std::vector<InputRole>& roles, const InputOptions& options) {
  add_variables(model);
  if (variables_.empty()) return;
  AxisUses uses = gather_axis_uses(model, shapes);
  pin_axes(model, options, uses);
  merge_equal_variables(uses);
  add_constraints(uses);
  classify(model, roles, uses);
}

void SizeSolver::add_variables(const Model& model) {
  for (const Port& port : model.graph().inputs()) {
    for (int64_t axis = 0; axis < port.value->rank(); ++axis) {
      const std::string name = axis_name(port, axis);
      for (const AtomPtr& symbol : symbols_of(port.value->dim(axis))) {
        if (!variable_of_symbol_.emplace(symbol->number, variables_.size()).second) continue;
        variables_.push_back(
            {.label = name.empty() ? text("axis {} of {}", axis, port.value->rank()) : name});
      }
    }
  }
}

void SizeSolver::pin_axes(const Model& model, const InputOptions& options, AxisUses& uses) {
  for (const Port& port : model.graph().inputs()) {
    for (int64_t axis = 0; axis < port.value->rank(); ++axis) {
      for (const auto& [name, size] : options.dims) {
        if (name != axis_name(port, axis)) continue;
        if (const auto variable = variable_of(port.value->dim(axis))) {
          variables_[*variable].pinned = size;
        } else {
          uses.constraints.push_back({port.value->dim(axis) - size});
        }
      }
    }
  }
}

void SizeSolver::merge_equal_variables(const AxisUses& uses) {
  std::vector<size_t> leader(variables_.size());
  std::iota(leader.begin(), leader.end(), 0);
  for (const SizeCondition& constraint : uses.constraints) {
    if (!constraint.is_exact || !constraint.is_unconditional) continue;
    const auto pair = as_difference(constraint.excess);
    const auto first = pair ? variable_of(pair->first) : std::nullopt;
    const auto second = pair ? variable_of(pair->second) : std::nullopt;
    if (!first || !second) continue;
    const size_t kept = std::min(leader[*first], leader[*second]);
    const size_t merged = std::max(leader[*first], leader[*second]);
    if (variables_[kept].pinned && variables_[merged].pinned) continue;
    if (variables_[merged].pinned) variables_[kept].pinned = variables_[merged].pinned;
    std::ranges::replace(leader, merged, kept);
  }

  std::vector<Variable> leaders;
  std::vector<size_t> new_index(variables_.size());
  for (size_t old = 0; old < variables_.size(); ++old) {
    new_index[old] = leader[old] == old ? leaders.size() : new_index[leader[old]];
    if (leader[old] == old) leaders.push_back(std::move(variables_[old]));
  }
  variables_ = std::move(leaders);
  for (auto& [symbol, variable] : variable_of_symbol_) variable = new_index[variable];
}

void SizeSolver::add_constraints(const AxisUses& uses) {
  for (const SizeCondition& condition : uses.constraints) {
    Constraint constraint{.condition = condition};
    bool is_decidable = true;
    for (const AtomPtr& symbol : symbols_of(condition.excess)) {
      const auto variable = variable_of(dim_of(symbol));
      is_decidable &= variable.has_value();
      if (variable && std::ranges::count(constraint.variables, *variable) == 0) {
        constraint.variables.push_back(*variable);
      }
    }
    if (!is_decidable) continue;
    for (const size_t variable : constraint.variables) {
      variables_[variable].constraints.push_back(constraints_.size());
    }
    constraints_.push_back(std::move(constraint));
  }
}

void SizeSolver::classify(const Model& model, const std::vector<InputRole>& roles,
                          const AxisUses& uses) {
  for (const Dim& size : uses.spatial) {
    for (const AtomPtr& symbol : symbols_of(size)) {
      if (const auto variable = variable_of(dim_of(symbol))) {
        variables_[*variable].kind = Variable::Kind::Spatial;
      }
    }
  }
  std::optional<std::string> batch_label;
  for (const Port& port : model.graph().inputs()) {
    const auto variable = port.value->rank() > 1 ? variable_of(port.value->dim(0)) : std::nullopt;
    if (!variable) continue;
    if (!batch_label) batch_label = variables_[*variable].label;
    if (variables_[*variable].label == batch_label)
      variables_[*variable].kind = Variable::Kind::Batch;
  }
  for (const AxisUses::Cache& cache : uses.caches) {
    const auto variable = variable_of(cache.past);
    if (!variable || variables_[*variable].kind == Variable::Kind::Batch) continue;
    variables_[*variable].kind = Variable::Kind::Cache;
    if (!cache_total_) cache_total_ = cache.total;
  }
  if (cache_total_) classify_masks(model, roles);
}

/// A graph that slices or gathers its mask does not say how long the mask is. That is the cache and
/// the new tokens, unless the mask shares its axis with another input, as an encoder's does.
void SizeSolver::classify_masks(const Model& model, const std::vector<InputRole>& roles) {
  const auto inputs = model.graph().inputs();
  std::unordered_set<std::string> data_labels;
  std::unordered_set<size_t> data_variables;
  for (size_t index = 0; index < inputs.size(); ++index) {
    for (const Dim& size : inputs[index].value->shape.value_or(Dims{})) {
      const auto variable = variable_of(size);
      if (!variable || roles[index].is_mask()) continue;
      data_variables.insert(*variable);
      data_labels.insert(variables_[*variable].label);
    }
  }
  // A name that stands for the cache as well as for other axes says nothing, nor does no name.
  for (const Variable& variable : variables_) {
    if (variable.kind == Variable::Kind::Cache) data_labels.erase(variable.label);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (!roles[index].is_mask()) continue;
    const Value& mask = *inputs[index].value;
    const auto variable = variable_of(mask.dim(-1));
    if (!variable || data_variables.contains(*variable)) continue;
    Variable& length = variables_[*variable];
    const bool is_shared =
        !axis_name(inputs[index], mask.rank() - 1).empty() && data_labels.contains(length.label);
    if (length.kind == Variable::Kind::Length && !is_shared)
      length.kind = Variable::Kind::MaskLength;
  }
}

std::optional<size_t> SizeSolver::variable_of(const Dim& dim) const {
  const Atom* symbol = as_atom(dim, Atom::Kind::Symbol);
  const auto found = symbol ? variable_of_symbol_.find(symbol->number) : variable_of_symbol_.end();
  return found == variable_of_symbol_.end() ? std::nullopt : std::optional(found->second);
}

bool SizeSolver::has_free_axes() const {
  return std::ranges::any_of(variables_, [](const Variable& variable) { return !variable.pinned; });
}

bool SizeSolver::varies_more_than_batch() const {
  return std::ranges::any_of(variables_, [](const Variable& variable) {
    return !variable.pinned && variable.kind != Variable::Kind::Batch;
  });
}

bool SizeSolver::depends_on_branch() const {
  return std::ranges::any_of(
      constraints_, [](const Constraint& one) { return one.condition.is_in_else.has_value(); });
}

std::optional<int64_t> SizeSolver::size_of(const Dim& dim, const Binding& binding) const {
  return evaluate(dim, [&](const Atom& symbol) -> std::optional<int64_t> {
    const auto found = variable_of_symbol_.find(symbol.number);
    if (found == variable_of_symbol_.end()) return std::nullopt;
    return binding[found->second];
  });
}

Binding SizeSolver::starting_point(const SizeWish& wish) const {
  using Kind = Variable::Kind;
  Binding sizes;
  std::unordered_map<std::string, int64_t> size_of_label;
  int64_t lengths = 0;
  int64_t spatials = 0;
  const auto next_size = [&](const Variable& variable) {
    if (variable.kind == Kind::Batch) return wish.batch;
    return variable.kind == Kind::Spatial ? wish.spatial + wish.step * (spatials++ % kDistinctSizes)
                                          : wish.length + wish.step * (lengths++ % kDistinctSizes);
  };
  for (const Variable& variable : variables_) {
    if (variable.pinned || variable.kind == Kind::Cache) {
      sizes.push_back(variable.pinned.value_or(wish.cache));
      continue;
    }
    const auto [entry, is_new] = size_of_label.try_emplace(variable.label);
    if (is_new) entry->second = next_size(variable);
    sizes.push_back(entry->second);
  }
  return wish.mask_covers_cache ? with_masks_over_cache(std::move(sizes)) : sizes;
}

Binding SizeSolver::with_masks_over_cache(Binding sizes) const {
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (variables_[index].kind == Variable::Kind::MaskLength && !variables_[index].pinned) {
      sizes[index] = size_of(*cache_total_, sizes).value_or(sizes[index]);
    }
  }
  return sizes;
}

Binding SizeSolver::solve(const SizeWish& wish, const Binding& previous) const {
  Binding sizes = Search(*this, starting_point(wish), previous, wish.takes_else).run();
  if (!wish.mask_covers_cache) return sizes;
  // The search may have changed the lengths that the masks follow.
  Binding fitted = with_masks_over_cache(sizes);
  return fitted == sizes ? sizes
                         : Search(*this, std::move(fitted), previous, wish.takes_else).run();
}

}  // namespace onnx_opt
