#pragma once

#include <functional>
#include <vector>

#include "ir/graph.hpp"

namespace onnx_opt {

/// The nodes that exist only to compute the first input of `root`, in running order: whatever reads
/// one of them is another of them, or `root`. So all can be rewritten without repeating any work.
///
/// `admit` is asked about each candidate after all the candidate's readers, and the search does not
/// go on past a node that it refuses. It stops at `max_nodes`.
std::vector<const Node*> private_region(const Node& root, size_t max_nodes,
                                        const std::function<bool(const Node&)>& admit);

}  // namespace onnx_opt
