#include "rewrite/node_names.hpp"

#include "base/text.hpp"

namespace onnx_opt {

NodeNames::NodeNames(const Graph& graph) {
  for (const Node* node : all_nodes(graph)) taken_.emplace(node->name, 0);
}

std::string NodeNames::name_after(const Node& origin, const Node& node) {
  if (origin.name.empty()) return "";
  const std::string stem = text("{}/{}", origin.name.substr(0, origin.name.rfind('/')), node.op);
  std::string name = stem;
  while (!taken_.emplace(name, 0).second) name = text("{}_{}", stem, ++taken_[stem]);
  return name;
}

}  // namespace onnx_opt
