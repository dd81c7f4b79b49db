#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.hpp"

namespace onnx_opt {

/// A condition on the input axes that every successful run meets.
struct SizeConstraint {
  enum class Kind {
    Equal,
    /// a <= b
    AtMost,
    /// a and b are equal, or one of them is 1.
    Broadcast,
    /// b divides a.
    Multiple,
  };
  Kind kind = Kind::Equal;
  Dim a;
  Dim b;

  friend auto operator<=>(const SizeConstraint&, const SizeConstraint&) = default;
};

/// A node that fails on every run, and why.
struct ShapeFault {
  const Node* node;
  std::string reason;
};

class ShapeScope;

/// Proves each value's dtype, shape and, for small integer tensors, elements, from the graph's
/// inputs alone. It lives as long as the model is being rewritten and remembers what it learned.
class ShapeAnalysis {
 public:
  explicit ShapeAnalysis(Model& model);
  ~ShapeAnalysis();

  /// Analyses the whole model, subgraphs included, until nothing more is learned.
  void run();
  /// Derives one node's results from its inputs and says whether they changed. The node need not
  /// be attached. It learns no equality, never throws, and gives the same symbols when repeated.
  bool infer(Node& node);

  /// While it lives, values are described, and infer() works, with what holds whenever `graph`
  /// runs. Needs a run() since the last Graph::tidy().
  class Inside {
   public:
    Inside(ShapeAnalysis& analysis, const Graph& graph);
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    ~Inside();

   private:
    ShapeAnalysis& analysis_;
    std::vector<ShapeScope*> entered_;
  };

  /// The first node of the main graph that the last run() proved unable to take its inputs' shapes.
  std::optional<ShapeFault> fault() const;

  /// What was taken for granted, as sentences for the report.
  std::vector<std::string> assumptions() const;
  /// Whether an input axis counts as a part of `size` only because it has the same name and is
  /// broadcast against it. A caller may still feed 1 there, so an operator that does not broadcast
  /// needs such an axis expanded.
  bool equal_only_by_name(const Dim& size) const;

  /// What the last run() met and could not build into the inputs' shapes, which are expressions
  /// over the remaining free symbols (ir/dim_terms.hpp has symbols_of and evaluate).
  std::vector<SizeConstraint> constraints() const;
  /// What must hold besides for `subgraph` to run.
  std::vector<SizeConstraint> constraints(const Graph& subgraph) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Declares the outputs of the model with the sizes that were proved. A dynamic axis keeps the
/// user's name unless that is the name of an input axis of another size.
void describe_outputs(Model& model);

}  // namespace onnx_opt
