#pragma once

// Plans the nodes that compute symbolic sizes. A plan depends on the sizes and on the tensors they
// can be read from, not on how the graph computed them, so equal sizes come to share their nodes.

#include <optional>
#include <string_view>
#include <vector>

#include "ir/dim_terms.hpp"
#include "rewrite/patch.hpp"
#include "rewrite/size_sources.hpp"

namespace onnx_opt {

/// What it takes to compute a value.
struct SizeCost {
  /// Nodes, counted as in a tree, with a surcharge for each Shape that is not harmless.
  int64_t nodes = 0;
  /// What its Shape nodes read.
  std::vector<SizeSources::Axes> reads;

  void add(const SizeCost& other);
  bool reads_the_same_as(const SizeCost& other) const;
};

/// A tree of nodes whose leaves are constants and existing values.
struct SizePlan {
  /// Empty for a leaf.
  std::string_view op;
  std::vector<SizePlan> inputs;
  Attributes attributes;
  Tensor constant;
  const Value* existing = nullptr;
  SizeCost cost;
};

struct ReshapePlan {
  SizePlan target;
  bool allow_zero = false;
};

class SizePlanner {
 public:
  explicit SizePlanner(Patch& patch) : patch_(patch), sources_(patch.root(), patch.shapes()) {}

  /// Each is absent if a size cannot be computed where the patch's root is.
  std::optional<SizePlan> list(const Dims& sizes);
  std::optional<SizePlan> scalar(const Dim& size);
  /// `existing` is a Reshape that does this already; what it takes for granted, the plan may too.
  std::optional<ReshapePlan> reshape(const Value& x, const Dims& to,
                                     const Node* existing = nullptr);

  /// What the graph now spends on `value`, measured as plans are.
  SizeCost cost_of(const Value& value);
  /// Adds the nodes that the graph does not have yet.
  const Value* build(const SizePlan& plan);
  const Value* build(const Value* x, const ReshapePlan& plan);

 private:
  SizePlan shape_of(const SizeSources::Axes& axes);
  SizePlan read(const SizeSources::Axes& axes);
  std::optional<SizePlan> single(const Dim& size);
  std::optional<SizePlan> computed(const Dim& size);
  std::optional<SizePlan> computed(const Atom& atom);
  std::optional<SizePlan> combined(std::string_view op, const Dim& a, const Dim& b);
  /// The plan for as many of the leading sizes as one piece can give, and their number.
  std::optional<std::pair<SizePlan, size_t>> leading_piece(std::span<const Dim> sizes);
  void add_cost(const Value& value, SizeCost& cost);

  Patch& patch_;
  SizeSources sources_;
};

/// A constant target, with 0 and -1, that reshapes `from` to `to` for empty tensors too.
std::optional<Ints> constant_target(const Dims& from, const Dims& to);

}  // namespace onnx_opt
