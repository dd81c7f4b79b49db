#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

class ShapeAnalysis;

enum class Target {
  /// May use ONNX Runtime's com.microsoft operators.
  OnnxRuntime,
  /// Standard operators only, at the model's own opset.
  Onnx,
};

/// What a rule made of one match.
struct Outcome {
  enum class Kind { NoMatch, Declined, Rewritten };
  Kind kind = Kind::NoMatch;
  std::string code;
  std::string reason;
  /// What the user could change.
  std::string advice;

  Outcome advise(std::string suggestion) && {
    advice = std::move(suggestion);
    return std::move(*this);
  }
};

using Inputs = std::vector<const Value*>;

/// New nodes, and the old values that they replace. The graph does not change until the engine
/// commits the patch, so a rule may build and still decline. New values have their shapes at once.
/// A new value that replaces an old one takes over its name: equal names mean equal content.
class Patch {
 public:
  Patch(const Node& root, ShapeAnalysis& shapes, Target target, int64_t spare_bytes);
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;
  ~Patch();

  const Node& root() const { return *root_; }
  /// Whether the root was itself added by a patch of the current sweep.
  bool root_is_new() const { return root_is_new_; }
  Target target() const { return target_; }
  /// The model's version of the standard domain.
  int64_t opset() const;
  const ShapeAnalysis& shapes() const { return *shapes_; }
  /// By how much the model's constants may still grow.
  int64_t spare_bytes() const { return spare_bytes_; }

  /// A node with one result. `full_op` is "Relu" or "com.microsoft.Gelu"; a null input is omitted.
  const Value* add(std::string_view full_op, const Inputs& inputs, Attributes attributes = {});
  /// A node with several results; those whose index is in `omitted` are left out.
  const Node& add_node(std::string_view full_op, const Inputs& inputs, Attributes attributes,
                       size_t output_count, const std::vector<size_t>& omitted = {});
  /// A node like `node`, subgraphs included, that reads `inputs`.
  const Node& copy_of(const Node& node, const Inputs& inputs);
  /// Copies the nodes of a subgraph, which reads `inputs`, and returns what the subgraph returns.
  Inputs inline_graph(const Graph& graph, const Inputs& inputs);

  const Value* constant(Tensor tensor);
  /// A one-dimensional int64 constant.
  const Value* ints(const Ints& values) { return constant(Tensor::list(values)); }
  const Value* scalar(DType type, double value) { return constant(Tensor::scalar(type, value)); }

  /// May be called for several values. A rule returns the result of its last call.
  Outcome replace(const Value* old_value, const Value* new_value);
  /// Replaces each used result of `old_node` with the same result of `new_node`.
  Outcome replace(const Node& old_node, const Node& new_node);

  /// Counts this rewrite under a more telling name than its rule's, such as "gpt-attention".
  void count_as(std::string kind) { kind_ = std::move(kind); }
  /// The new nodes need `size` to be at least 1; the report says so, with `reason`.
  void assume_positive(Dim size, std::string reason);
  /// Anything else that the new nodes take for granted, as a sentence for the report.
  void assume(std::string sentence) { assumptions_.push_back(std::move(sentence)); }

 private:
  friend class Rewriter;

  std::string fresh_name(std::string_view what) const;
  const Node& stage(std::unique_ptr<Node> node);

  const Node* root_;
  bool root_is_new_ = false;
  ShapeAnalysis* shapes_;
  Target target_;
  int64_t spare_bytes_;
  std::string kind_;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<std::unique_ptr<Value>> constants_;
  std::vector<std::pair<Value*, Value*>> replacements_;
  std::vector<std::pair<Dim, std::string>> positive_sizes_;
  std::vector<std::string> assumptions_;
};

}  // namespace onnx_opt
