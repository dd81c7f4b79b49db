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
  /// Keeps packed copies of the weights for later runs. When false, each weight is read where it
  /// is mapped and its pages are released after use, so memory does not grow with the model.
  bool keep_weights = true;
};

/// Called after each node of the main graph, with one tensor for each of its outputs (an empty one
/// for an omitted output or a sequence). The tensors may be kept.
using NodeObserver = std::function<void(const Node&, std::span<const Tensor>, double seconds)>;

/// Runs a model, which must outlive the session. Needs no shape analysis.
class Session {
 public:
  /// Throws Unsupported, naming the operator, if one has no kernel.
  explicit Session(const Model& model, const SessionOptions& options = {});
  ~Session();

  /// The graph's outputs, in order. Throws Error, naming the node, if the feeds do not fit.
  NamedTensors run(const NamedTensors& feeds, const NodeObserver& observer = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Whether the node, with its subgraphs, has kernels or a function body to run by.
bool can_execute(const Node& node);

}  // namespace onnx_opt
