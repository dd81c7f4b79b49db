#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/dim.hpp"
#include "ir/tensor.hpp"

namespace onnx_opt {

class Graph;
class Node;
class Scope;

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

struct Use {
  Node* node;
  size_t index;
};

/// A graph input, a constant or a node's result. Subgraphs point at outer values directly.
class Value {
 public:
  std::string name;
  /// Set for initializers and Constant nodes, but not for an input's overridable default.
  Tensor constant;

  // What shape analysis has proved. Constants and graph inputs always have their dtype.
  /// Undefined when unknown, or when the value is no tensor.
  DType dtype = DType::Undefined;
  /// Absent when the rank is unknown. A size that is not known is a symbol of its own.
  std::optional<Dims> shape;
  /// The content of a small integer or boolean tensor.
  std::optional<Dims> elements;

  Graph& graph() const { return *graph_; }
  Node* producer() const { return producer_; }
  /// Which of the producer's outputs this is.
  size_t output_index() const { return output_index_; }
  /// Node inputs that read this value, those in subgraphs included.
  std::span<const Use> uses() const { return uses_; }
  /// Whether any graph returns this value.
  bool is_output() const { return times_returned_ > 0; }
  bool is_input() const { return !producer_ && !constant; }
  bool is_used() const { return is_output() || !uses_.empty(); }
  /// The node that reads this value, if it is read exactly once and not returned.
  Node* only_reader() const { return uses_.size() == 1 && !is_output() ? uses_[0].node : nullptr; }

  /// -1 when unknown.
  int64_t rank() const { return shape ? static_cast<int64_t>(shape->size()) : -1; }
  /// Needs a known rank. A negative axis counts from the end.
  const Dim& dim(int64_t axis) const { return shape.value().at(axis < 0 ? axis + rank() : axis); }

 private:
  friend class Graph;
  friend class Node;

  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  size_t output_index_ = 0;
  std::vector<Use> uses_;
  int times_returned_ = 0;
};

/// A serialized AttributeProto of a kind that is only passed through (types, sparse tensors).
struct OpaqueAttribute {
  std::string proto;
  bool operator==(const OpaqueAttribute&) const = default;
};

struct Attribute {
  using Content = std::variant<int64_t, float, std::string, Tensor, Ints, std::vector<float>,
                               std::vector<std::string>, std::shared_ptr<Graph>, OpaqueAttribute>;
  std::string name;
  Content content;
  bool operator==(const Attribute&) const = default;
};
using Attributes = std::vector<Attribute>;

class Node {
 public:
  std::string op;
  /// Empty for the standard domain, however the file spelled it.
  std::string domain;
  std::string name;
  Attributes attributes;
  /// A serialized NodeProto with the fields that are only passed through (doc string, metadata).
  std::string extras;

  Graph& graph() const { return *graph_; }
  /// The version of this node's domain in the model.
  int64_t opset() const;
  /// `op` in the standard domain, else "domain.op", as in ONNX's text syntax.
  std::string full_op() const;
  /// Compares with full_op(); alternatives are separated by '|': is("Add|Sub").
  bool is(std::string_view full_ops) const;
  /// The node's name, or else its first result's.
  const std::string& label() const;

  /// An omitted optional input or output is null.
  std::span<Value* const> inputs() const { return inputs_; }
  std::span<Value* const> outputs() const { return outputs_; }
  /// Null when omitted or past the end.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }

  const Attribute* find_attribute(std::string_view attribute) const;
  /// Null when absent or of another type.
  template <class T>
  const T* attribute(std::string_view attribute) const {
    const Attribute* found = find_attribute(attribute);
    return found ? std::get_if<T>(&found->content) : nullptr;
  }
  int64_t int_attr(std::string_view attribute, int64_t fallback) const;
  float float_attr(std::string_view attribute, float fallback) const;
  std::string string_attr(std::string_view attribute, std::string_view fallback) const;
  Ints ints_attr(std::string_view attribute, Ints fallback = {}) const;
  Graph* graph_attr(std::string_view attribute) const;
  std::vector<Graph*> subgraphs() const;
  /// The outer values that this node's subgraphs read or return.
  std::vector<Value*> captures() const;

  /// Greater than that of every node of the same graph that this one depends on.
  int64_t order() const { return order_; }
  /// False before Graph::attach and after Graph::remove.
  bool is_attached() const { return attached_; }

  void set_input(size_t index, Value* value);

 private:
  friend class Graph;

  void link_input(size_t index);
  void unlink_input(size_t index);

  Graph* graph_ = nullptr;
  std::vector<Value*> inputs_;
  /// Where each input's Use is in that value's list, so that unlinking takes constant time.
  std::vector<size_t> use_slots_;
  std::vector<Value*> outputs_;
  std::vector<std::unique_ptr<Value>> owned_outputs_;
  int64_t order_ = 0;
  bool attached_ = false;
};

/// An axis as the file declares it: a size, a name, or neither.
struct DeclaredAxis {
  std::optional<int64_t> size;
  std::string name;
  bool operator==(const DeclaredAxis&) const = default;
};

/// An input or output of a graph, as the file declares it.
struct Port {
  /// An output keeps this name whichever value comes to feed it; see settle_names().
  std::string name;
  Value* value = nullptr;
  /// Undefined for sequences, maps and optionals, whose type is in `extras`.
  DType dtype = DType::Undefined;
  std::optional<std::vector<DeclaredAxis>> axes;
  /// The initializer of an input that callers may override.
  Tensor default_value;
  /// The serialized ValueInfoProto as read; the fields above take precedence when writing.
  std::string extras;
};

/// Owns nodes and values. Pointers to them stay valid, even after removal, until tidy().
class Graph {
 public:
  explicit Graph(Scope& scope) : scope_(&scope) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  std::string name;
  /// A serialized GraphProto with the fields that are only passed through.
  std::string extras;

  Scope& scope() const { return *scope_; }
  /// The If, Loop or Scan that holds this graph; null for the main graph.
  Node* owner() const { return owner_; }

  /// Change a port's `value` only through set_output() and replace_uses().
  std::span<Port> inputs() { return inputs_; }
  std::span<const Port> inputs() const { return inputs_; }
  std::span<Port> outputs() { return outputs_; }
  std::span<const Port> outputs() const { return outputs_; }
  /// The attached nodes in an order in which they can run. Takes linear time.
  std::vector<Node*> nodes() const;
  std::vector<Value*> constants() const;

  /// Creates the port's value.
  Value* add_input(Port port);
  void add_output(Port port);
  void set_output(size_t index, Value* value);
  Value* add_constant(std::string value_name, Tensor tensor);
  /// make_node() and attach(). Producers must be added before their readers.
  Node* add_node(std::string_view full_op, std::vector<Value*> inputs,
                 std::span<const std::string> output_names, Attributes attributes = {});

  /// A constant or a node that the graph does not hold yet. An empty name omits that output.
  std::unique_ptr<Value> make_constant(std::string value_name, Tensor tensor);
  std::unique_ptr<Node> make_node(std::string_view full_op, std::vector<Value*> inputs,
                                  std::span<const std::string> output_names, Attributes attributes);
  Value* attach(std::unique_ptr<Value> constant);
  /// Places the node at `earliest` or as soon after as its inputs allow; by default, last.
  Node* attach(std::unique_ptr<Node> node, std::optional<int64_t> earliest = std::nullopt);

  /// Makes every reader of `from`, and every graph that returns it, use `to`.
  static void replace_uses(Value& from, Value& to);
  /// Detaches a node whose results are unused. Its inputs stay readable until tidy().
  void remove(Node& node);
  /// Frees removed nodes and unused constants, here and in subgraphs.
  void tidy();

 private:
  void replace_outputs(Value& from, Value& to);
  void unlink_all();
  static void unlink(Node& node);
  static void order_after(const Value& value, Node& reader);

  Scope* scope_;
  Node* owner_ = nullptr;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<std::unique_ptr<Value>> input_values_;
  std::vector<std::unique_ptr<Value>> constants_;
  std::vector<std::unique_ptr<Node>> nodes_;
  int64_t last_order_ = 0;
};

/// The nodes of `graph` and of all graphs nested in it; an owner precedes the nodes it holds.
std::vector<Node*> all_nodes(const Graph& graph);
/// `node` if it is in `graph`, else the node of `graph` that holds it at any depth, else null.
Node* enclosing_node(Node& node, const Graph& graph);
/// Whether `value` is computed from a result of `node`.
bool depends_on(const Value& value, const Node& node);
/// The producer of `value` if it is one of `full_ops` ("Add|Sub"). `value` may be null.
Node* produced_by(const Value* value, std::string_view full_ops);

}  // namespace onnx_opt
