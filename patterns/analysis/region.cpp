#include "patterns/analysis/region.hpp"

#include <algorithm>
#include <unordered_map>

namespace onnx_opt {

std::vector<const Node*> private_region(const Node& root, size_t max_nodes,
                                        const std::function<bool(const Node&)>& admit) {
  std::unordered_map<const Value*, size_t> reads;
  const auto is_accounted_for = [&](const Value* value) {
    return !value || (!value->is_output() && reads[value] == value->uses().size());
  };
  std::vector<const Node*> candidates;
  const auto count_read = [&](const Value* value) {
    const Node* producer = value ? value->producer() : nullptr;
    if (!producer || &producer->graph() != &root.graph()) return;
    ++reads[value];
    if (std::ranges::all_of(producer->outputs(), is_accounted_for)) candidates.push_back(producer);
  };

  std::vector<const Node*> region;
  count_read(root.input(0));
  for (size_t next = 0; next < candidates.size() && region.size() < max_nodes; ++next) {
    const Node* node = candidates[next];
    if (!admit(*node)) continue;
    region.push_back(node);
    for (const Value* input : node->inputs()) count_read(input);
  }
  std::ranges::reverse(region);
  return region;
}

}  // namespace onnx_opt
