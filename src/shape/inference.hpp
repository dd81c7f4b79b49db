#pragma once

// What the shape rules in shape/rules/ are written against.

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ops/operands.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {

class ShapeScope;
class SizeFacts;

/// Elements are tracked for tensors up to this size.
inline constexpr int64_t kMaxElements = 64;

/// What is proved of one value; the fields are those of Value.
struct Inferred {
  DType dtype = DType::Undefined;
  std::optional<Dims> shape;
  std::optional<Dims> elements;
};

/// What a node's requirements on its inputs are good for.
enum class Learning {
  /// Nothing: the node is examined on its own, or its results are unused.
  None,
  /// The node is in a subgraph that keeps no facts of its own. What it assumes is still reported.
  Assumptions,
  /// The node runs whenever its graph does.
  Facts,
};

/// A rule's view of one node. A rule may throw on an invalid node, whose results are then unknown.
class Inference {
 public:
  Inference(const Node& node, ShapeScope& scope, Learning learning);

  const Node& node() const { return node_; }
  ops::Operands operands() const { return ops::Operands(node_); }
  ShapeScope& scope() const { return scope_; }
  SizeFacts& facts() const { return facts_; }
  Learning learning() const { return learning_; }

  bool has_input(size_t index) const { return node_.input(index) != nullptr; }
  bool has_shape(size_t index) const { return has_input(index) && node_.input(index)->shape; }
  DType dtype(size_t index) const;
  /// Throws unless has_shape(index); so do rank() and dim().
  const Dims& shape(size_t index) const;
  int64_t rank(size_t index) const { return std::ssize(shape(index)); }
  const Dim& dim(size_t index, int64_t axis) const;
  /// Null when unknown.
  const Dims* elements(size_t index) const;
  /// The only element of an input, if known.
  std::optional<Dim> scalar(size_t index) const;
  /// The length of a one-dimensional input, if it is fixed and fit to be a rank.
  std::optional<int64_t> length(size_t index) const;

  /// Any index is valid, even past the node's outputs.
  Inferred& out(size_t index = 0);
  /// The symbol for an axis of a result that depends on data.
  Dim unknown(size_t axis, size_t output = 0) const;
  Dims unknown_shape(int64_t rank, size_t output = 0) const;

  /// The node fails unless the sizes are equal. Returns the simpler one.
  Dim equal(const Dim& a, const Dim& b) const;
  Dims broadcast(std::span<const Dim> a, std::span<const Dim> b) const;
  /// Reports input `index` if it cannot broadcast against `shape`. Nothing is learned from it.
  void check_parameter(size_t index, const Dims& shape) const;
  void require_at_most(const Dim& a, const Dim& b) const;
  void require_positive(const Dim& size) const;
  /// The node fails on every run.
  void cannot_run(std::string reason) const;
  /// size / divisor; the node fails unless that is a whole number.
  Dim divide(const Dim& size, const Dim& divisor) const;

 private:
  const Node& node_;
  ShapeScope& scope_;
  SizeFacts& facts_;
  Learning learning_;
  std::vector<Inferred> results_;
};

struct ShapeRule {
  static constexpr int kEveryInput = -1;

  /// One operator, as in Node::full_op(), or all with a trait that have no rule of their own.
  std::variant<std::string_view, Trait> operators;
  void (*shapes)(Inference&);
  /// `shapes` is called only if this many leading inputs have a known rank.
  int ranked_inputs = 1;
  /// Runs first, in any case. Before it, every result has the type of the first input.
  void (*types)(Inference&) = nullptr;
};

std::span<const ShapeRule> elementwise_shape_rules();
std::span<const ShapeRule> layout_shape_rules();
std::span<const ShapeRule> indexing_shape_rules();
std::span<const ShapeRule> generator_shape_rules();
std::span<const ShapeRule> reduction_shape_rules();
std::span<const ShapeRule> spatial_shape_rules();
std::span<const ShapeRule> layer_shape_rules();
std::span<const ShapeRule> quantized_shape_rules();
std::span<const ShapeRule> sequence_shape_rules();
std::span<const ShapeRule> control_flow_shape_rules();

/// Sets the node's results, and says whether they changed.
bool infer_node(Node& node, ShapeScope& scope, Learning learning);
/// Infers every node of a graph whose inputs are set.
void infer_graph(const Graph& graph, ShapeScope& scope, Learning learning);

// Shared by the rules.

using ops::axis_in;
using ops::ceil_div;

/// The first result has the shape of the first input.
void same_shape(Inference& in);

template <DType Type, size_t Output = 0>
void has_type(Inference& in) {
  in.out(Output).dtype = Type;
}

template <size_t Input>
void has_type_of(Inference& in) {
  in.out().dtype = in.dtype(Input);
}

/// The type in `attribute`, or else `fallback`.
DType type_attribute(const Node& node, std::string_view attribute, DType fallback);

}  // namespace onnx_opt
