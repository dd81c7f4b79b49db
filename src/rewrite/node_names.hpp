#pragma once

#include <string>
#include <unordered_map>

#include "ir/graph.hpp"

namespace onnx_opt {

/// Names new nodes for profilers and viewers. Runtimes refuse two nodes of one name.
class NodeNames {
 public:
  explicit NodeNames(const Graph& graph);

  /// "/layer.0/attention/Attention" for `node`, if `origin` is "/layer.0/attention/Softmax". Empty
  /// if `origin` has no name either.
  std::string name_after(const Node& origin, const Node& node);

 private:
  /// Each name in use, and the last number that was appended to it.
  std::unordered_map<std::string, int> taken_;
};

}  // namespace onnx_opt
