#include "precision/culprits.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <unordered_map>

#include "precision/scheme.hpp"

namespace onnx_opt {
namespace {

using Group = std::vector<const Node*>;
using Partition = std::vector<Group>;

double weight_bytes_of(NodeRun nodes) {
  double bytes = 0;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input && is_weight(*input)) bytes += static_cast<double>(input->constant.bytes().size());
    }
  }
  return bytes;
}

Partition by_depth(NodeRun nodes, size_t count) {
  Partition groups(count);
  for (size_t index = 0; index < nodes.size(); ++index)
    groups[index * count / nodes.size()].push_back(nodes[index]);
  return groups;
}

/// A layer has the role of those in other blocks with a weight of its shape, and as many siblings
/// before it that read the same input. That tells a key's projection from a value's.
Partition by_role(NodeRun nodes, size_t most) {
  std::map<std::tuple<double, int64_t, int>, Group> roles;
  std::unordered_map<const Value*, int> readers;
  for (const Node* const& node : nodes) {
    const Value* input = node->input(0);
    const int64_t depth = input->rank() > 0 ? input->dim(-1).constant().value_or(0) : 0;
    roles[{weight_bytes_of({&node, 1}), depth, readers[input]++}].push_back(node);
  }
  Partition groups(std::min(roles.size(), most));
  size_t index = 0;
  for (const auto& [role, members] : roles) {
    Group& group = groups[index++ * groups.size() / roles.size()];
    group.insert(group.end(), members.begin(), members.end());
  }
  return groups;
}

/// A run for each of hundreds of layers would take too long. So a layer is judged by two groups
/// that it is in: the layers at its depth, and those in its role.
Group most_error_for_their_size_first(const Suspects& suspects) {
  constexpr size_t kDepths = 6;
  constexpr size_t kRoles = 8;
  const NodeRun nodes = suspects.nodes;
  const std::vector<Partition> partitions =
      nodes.size() <= kDepths + kRoles
          ? std::vector<Partition>{by_depth(nodes, nodes.size())}
          : std::vector<Partition>{by_depth(nodes, kDepths), by_role(nodes, kRoles)};
  // Noise can make a gain negative, and two such would multiply to a positive one.
  const double least_gain = 1e-3 * gain(suspects.error, 0);
  std::unordered_map<const Node*, double> worth;
  for (const Node* node : nodes) worth[node] = 1;
  for (const Partition& partition : partitions) {
    for (const Group& group : partition) {
      const double gained = gain(suspects.error, suspects.error_without(group));
      const double per_byte = std::max(gained, least_gain) / (weight_bytes_of(group) + 1);
      for (const Node* node : group) worth[node] *= per_byte;
    }
  }
  Group ranked(nodes.begin(), nodes.end());
  std::ranges::stable_sort(ranked, std::greater(), [&](const Node* node) { return worth[node]; });
  return ranked;
}

}  // namespace

/// Halves the nodes twice, and then for as long as one half accounts for most of what the whole
/// does, or is enough.
Culprits culprits_in_a_row(const Suspects& suspects) {
  // A smaller share of the error is lost in the noise of the measurement.
  constexpr double kLeast = 0.15;
  using Part = std::pair<NodeRun, double>;
  const NodeRun all = suspects.nodes;
  const auto gain_of = [&](const Part& part) { return gain(suspects.error, part.second); };
  // A node without weights costs some time all the same.
  const double node_cost = (weight_bytes_of(all) + 1) / static_cast<double>(all.size());
  const auto worth = [&](const Part& part) {
    const double cost = weight_bytes_of(part.first) + node_cost * part.first.size();
    return std::pair(part.second <= suspects.aim, gain_of(part) / cost);
  };
  Part found{all, all.size() == 1 ? suspects.error_without(all) : 0};
  while (found.first.size() > 1) {
    const NodeRun front = found.first.first(found.first.size() / 2);
    const NodeRun back = found.first.subspan(front.size());
    const std::array halves{Part(front, suspects.error_without(front)),
                            Part(back, suspects.error_without(back))};
    const Part better = std::ranges::max(halves, {}, worth);
    const double enough =
        std::max(kMostOfTheGain * gain_of(found), kLeast * gain(suspects.error, 0));
    const bool suffices = better.second <= suspects.aim || gain_of(better) >= enough;
    if (!suffices && 4 * found.first.size() <= all.size() + 3) break;
    found = better;
  }
  return {{found.first.begin(), found.first.end()}, found.second};
}

Culprits culprits_anywhere(const Suspects& suspects) {
  const double least = suspects.error_without(suspects.nodes);
  if (least > suspects.aim) return {{suspects.nodes.begin(), suspects.nodes.end()}, least};
  Culprits found{most_error_for_their_size_first(suspects), least};
  // To within a sixteenth, since more runs would only measure noise.
  for (size_t too_few = 0; found.nodes.size() - too_few > 1 + found.nodes.size() / 16;) {
    const size_t count = (too_few + found.nodes.size()) / 2;
    const double left = suspects.error_without(NodeRun(found.nodes).first(count));
    if (left > suspects.aim) {
      too_few = count;
    } else {
      found.nodes.resize(count);
      found.error = left;
    }
  }
  return found;
}

}  // namespace onnx_opt
