#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "feeds/axis_uses.hpp"
#include "feeds/input_roles.hpp"
#include "feeds/inputs.hpp"

namespace onnx_opt {

/// Where the search for sizes starts. The graph's constraints have the last word.
struct SizeWish {
  int64_t batch = 2;
  /// The first sequence-like axis, and the first along which convolutions slide.
  int64_t length = 5;
  int64_t spatial = 3;
  /// How much longer each further axis is than the one before.
  int64_t step = 1;
  int64_t cache = 3;
  /// Whether a mask that nothing else ties down is as long as the cache and the new tokens.
  bool mask_covers_cache = true;
  /// Which branch of an If has its constraints met.
  bool takes_else = false;
};

/// A size for each of a SizeSolver's variables.
using Binding = std::vector<int64_t>;

/// Finds small sizes for a model's dynamic axes that its operators accept.
class SizeSolver {
 public:
  /// `roles` has an entry for each input.
  SizeSolver(const Model& model, const ShapeAnalysis& shapes, const std::vector<InputRole>& roles,
             const InputOptions& options);

  bool has_free_axes() const;
  bool varies_more_than_batch() const;
  /// Whether SizeWish::takes_else matters.
  bool depends_on_branch() const;
  /// The wish as it stands, before any constraint is met.
  Binding starting_point(const SizeWish& wish) const;
  /// Does its best, and avoids the sizes in `previous`, which may be empty.
  Binding solve(const SizeWish& wish, const Binding& previous) const;
  /// Absent if the size depends on the content of a tensor.
  std::optional<int64_t> size_of(const Dim& dim, const Binding& binding) const;

 private:
  /// Axes that are always given the same size.
  struct Variable {
    enum class Kind { Length, Batch, Spatial, Cache, MaskLength };
    Kind kind = Kind::Length;
    /// Variables with the same label start at the same size.
    std::string label;
    std::optional<int64_t> pinned;
    std::vector<size_t> constraints;
  };
  struct Constraint {
    SizeCondition condition;
    std::vector<size_t> variables;
  };
  class Search;

  void add_variables(const Model& model);
  void pin_axes(const Model& model, const InputOptions& options, AxisUses& uses);
  void merge_equal_variables(const AxisUses& uses);
  void add_constraints(const AxisUses& uses);
  void classify(const Model& model, const std::vector<InputRole>& roles, const AxisUses& uses);
  void classify_masks(const Model& model, const std::vector<InputRole>& roles);
  /// The variable that `dim` is, if it is nothing else.
  std::optional<size_t> variable_of(const Dim& dim) const;
  Binding with_masks_over_cache(Binding sizes) const;

  std::vector<Variable> variables_;
  std::unordered_map<int64_t, size_t> variable_of_symbol_;
  std::vector<Constraint> constraints_;
  /// The size of the first cache after this step's tokens.
  std::optional<Dim> cache_total_;
};

}  // namespace onnx_opt
