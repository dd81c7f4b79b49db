#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shape/facts.hpp"
#include "shape/inference.hpp"

namespace onnx_opt {

/// What holds whenever one graph runs. A subgraph may not run, so what its nodes prove counts only
/// inside it. Between enter() and leave(), the symbols and the outer values that the subgraph reads
/// are described as it knows them; so nothing that looks at a shape needs to know of scopes.
class ShapeScope {
 public:
  ShapeScope(SymbolTable& symbols, const SizeFacts* outer) : facts_(symbols, outer) {}

  SizeFacts& facts() { return facts_; }
  /// The scope of a graph that a node of this one's graph holds; null if nothing is known of it.
  ShapeScope* find(const Graph& subgraph);

  /// Infers the main graph until nothing more is learned.
  void infer_main(const Graph& graph);
  /// Infers a subgraph whose inputs are set.
  void infer_subgraph(const Graph& subgraph, Learning learning);

  void enter() { exchange_descriptions(); }
  void leave() { exchange_descriptions(); }

  /// Keeps the first fault that rests on no assumption.
  void note_fault(const Node& node, std::string reason);
  const std::optional<ShapeFault>& fault() const { return fault_; }
  /// Adds what was assumed here and in the scopes inside.
  void list_assumptions(std::vector<std::string>& sentences) const;

 private:
  /// How an outer value is described on the other side of the scope's border.
  struct Description {
    Value* value;
    std::optional<Dims> shape;
    std::optional<Dims> elements;
  };

  void infer_inside(const Graph& graph, Learning learning);
  void infer_passes(const Graph& graph, Learning learning);
  void describe_sources(const Graph& graph);
  void exchange_descriptions();
  void forget_values();

  SizeFacts facts_;
  std::vector<Description> outer_values_;
  std::map<std::weak_ptr<Graph>, std::unique_ptr<ShapeScope>, std::owner_less<>> inner_;
  /// The same in the order of their making, which does not depend on addresses.
  std::vector<ShapeScope*> inner_in_order_;
  std::optional<ShapeFault> fault_;
};

}  // namespace onnx_opt
