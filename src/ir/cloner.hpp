#pragma once

#include <functional>
#include <unordered_map>

#include "ir/graph.hpp"

namespace onnx_opt {

/// Copies nodes, with their subgraphs, from one graph into another, keeping names and shapes.
class Cloner {
 public:
  /// Says what stands for a value that was neither mapped nor copied.
  using Resolver = std::function<Value*(const Value&)>;
  explicit Cloner(Resolver resolve_outer = {}) : resolve_outer_(std::move(resolve_outer)) {}

  void map(const Value& original, Value& copy) { copies_[&original] = &copy; }
  /// The copy of `original`; null for null.
  Value* find(const Value* original);

  Value* copy_constant(const Value& constant, Graph& into);
  Node* copy_node(const Node& node, Graph& into);
  /// Copies everything into an empty graph.
  void copy_graph(const Graph& graph, Graph& into);
  /// The node's attributes, with its subgraphs copied into `scope`.
  Attributes copy_attributes(const Node& node, Scope& scope);

 private:
  Resolver resolve_outer_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace onnx_opt
