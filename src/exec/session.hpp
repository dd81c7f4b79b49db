#pragma once

#include <functional>
#include <memory>

#include "ir/model.hpp"

namespace onnx_opt {

struct SessionOptions {
  /// 0 means one for each core.
  int threads = 0;
  /// A random operator's draws depend on this and on its result's name only.
  uint64_t seed = 0;
  /// Keeps packed copies of the weights, and whatever is computed from weights alone, for later
  /// runs. When false, each weight is read where it is mapped and its pages are released after
  /// use, so memory does not grow with the model.
  bool keep_weights = true;
  /// Says which MatMulNBits round their activations to 8 bits, as ONNX Runtime's do at accuracy
  /// level 4. That shows what the level costs, but would make equal models disagree at ties.
  std::function<bool(const Node&)> rounds_activations = {};
  /// A node that would make a larger tensor throws Error.
  size_t max_tensor_bytes = size_t{16} << 30;
  /// How many times in all one node of the main graph may run loop bodies, nested ones included.
  int64_t max_loop_trips = 1'000'000;
  /// Called when an If, at any depth, has chosen its branch.
  std::function<void(const Node& if_node, bool then_taken)> on_branch = {};
  /// Shown each input and result of a graph, at any depth. The tensor is empty for a sequence.
  std::function<void(const Value&, const Tensor&)> on_value = {};
};

/// Called after each node of the main graph, with one tensor for each of its outputs (an empty one
/// for an omitted output or a sequence). The tensors may be kept.
using NodeObserver = std::function<void(const Node&, std::span<const Tensor>, double seconds)>;

/// Called after each run of a node inside an If, a Loop or an operator's function body.
using InnerObserver = std::function<void(const Node&, double seconds)>;

/// Runs a model, which must outlive the session and stay unchanged. Needs no shape analysis.
/// Nodes run in the graph's order, except that one computed from constants alone waits for its
/// first reader. A value is dropped after its last reader.
class Session {
 public:
  /// Throws Unsupported, naming the operator, if one has no kernel.
  explicit Session(const Model& model, const SessionOptions& options = {});
  ~Session();

  /// The graph's outputs, in order. One that is no tensor is given as the number of its parts,
  /// which follow after the last output: "y[0]", "y[1]"... of a sequence, "y.keys" and "y.values"
  /// of a map, and none of an empty optional. Inputs that are no tensors are fed by such parts.
  /// Throws Error, naming the node, if the feeds do not fit. Feeds that name no input are ignored.
  NamedTensors run(const NamedTensors& feeds, const NodeObserver& observer = {},
                   const InnerObserver& inner = {});

  // The same run, one node at a time: start(), then step() while next(), then finish().

  /// Abandons any run in progress.
  void start(const NamedTensors& feeds);
  /// The main graph's node whose turn it is; null after the last.
  const Node* next() const;
  /// Runs next() and returns what a NodeObserver would get. If it throws, next() stays the same.
  std::vector<Tensor> step();
  /// Makes the remaining readers of a node's result see `tensor`. Does nothing if there are none.
  void overwrite(const Value& value, Tensor tensor);
  NamedTensors finish();

  int threads() const;
  /// The most memory that the latest run took at once, on top of what earlier runs had kept.
  size_t working_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether the node, with its subgraphs, has kernels or a function body to run by.
bool can_execute(const Node& node);

}  // namespace onnx_opt
