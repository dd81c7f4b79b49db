#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/graph.hpp"
#include "rewrite/outcome.hpp"
#include "target/target.hpp"

namespace onnx_opt {

class ShapeAnalysis;

using Inputs = std::vector<const Value*>;

/// What a rule has put in a patch, for the engine to judge and commit.
struct PatchContent {
  std::vector<std::unique_ptr<Value>> constants;
  std::vector<std::unique_ptr<Node>> nodes;
  /// Each old value, and the one that takes its place.
  std::vector<std::pair<Value*, Value*>> replacements;
  /// Each of `nodes` that is a copy, and its original.
  std::vector<std::pair<const Node*, const Node*>> copies;
  /// Those of `constants` that their element type could not hold.
  Inputs spoiled_constants;
  std::string kind;
  bool keeps_bits = false;
  bool known_to_pay = false;
  bool computes_weights_on_loading = false;
  std::vector<std::string> assumptions;
};

/// New nodes, and the old values that they replace. The graph does not change until the engine
/// commits the patch, so a rule may build and still decline. New values have their shapes at once.
/// A new value that replaces an old one takes over its name: equal names mean equal content.
class Patch {
 public:
  Patch(const Node& root, ShapeAnalysis& shapes, const Target& target, int64_t spare_bytes,
        bool root_is_new);
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;
  ~Patch();

  const Node& root() const { return *root_; }
  /// Whether the root was itself added by a patch of the current sweep.
  bool root_is_new() const { return root_is_new_; }
  const Target& target() const { return *target_; }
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
  /// Rounds to `type`. The engine declines the patch if the numbers do not survive that.
  const Value* numbers(DType type, Ints dims, std::span<const double> values);
  const Value* scalar(DType type, double value) { return numbers(type, {}, {&value, 1}); }

  /// May be called for several values. A rule returns the result of its last call.
  Outcome replace(const Value* old_value, const Value* new_value);
  /// Replaces each used result of `old_node` with the same result of `new_node`.
  Outcome replace(const Node& old_node, const Node& new_node);

  /// Counts this rewrite under a more telling name than its rule's, such as "gpt-attention".
  void count_as(std::string kind) { content_.kind = std::move(kind); }
  /// This rewrite gives the same bits, although others of its rule regroup.
  void keeps_bits() { content_.keeps_bits = true; }
  /// This rewrite was measured to be faster, or leads to one that is, whatever work it counts.
  void known_to_pay() { content_.known_to_pay = true; }
  /// The weights that this rewrite states as nodes are not worth storing: folding treats those
  /// nodes as the model's own, and the runtime computes the rest once.
  void computes_weights_on_loading() { content_.computes_weights_on_loading = true; }
  /// What the new nodes take for granted, as a sentence for the report.
  void assume(std::string sentence) { content_.assumptions.push_back(std::move(sentence)); }

  /// For the engine.
  PatchContent& content() { return content_; }

 private:
  std::string fresh_name(std::string_view what) const;
  const Node& stage(std::unique_ptr<Node> node);

  const Node* root_;
  ShapeAnalysis* shapes_;
  const Target* target_;
  int64_t spare_bytes_;
  bool root_is_new_;
  PatchContent content_;
};

}  // namespace onnx_opt
