// Ensembles of decision trees, in the two ways that ONNX writes them.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>

#include "exec/kernels/ml/ml.hpp"

namespace onnx_opt::kernels {
namespace {

using Row = std::span<const double>;

/// In the order of TreeEnsemble's numbers.
enum class Test { AtMost, Below, AtLeast, Above, Equal, Unequal, Member, Leaf };
enum class Aggregate { Average, Sum, Min, Max };

struct TreeNode {
  Test test = Test::Leaf;
  int64_t feature = 0;
  double threshold = 0;
  Numbers members;
  bool passes_nan = false;
  int64_t if_true = 0;
  int64_t if_false = 0;
  /// Of a leaf: each target and what it gets.
  std::vector<std::pair<int64_t, double>> weights;

  bool passes(double x) const {
    if (passes_nan && std::isnan(x)) return true;
    if (test == Test::Member) return std::ranges::count(members, x) > 0;
    const std::array outcomes{x <= threshold, x<threshold, x >= threshold, x> threshold,
                              x == threshold, x != threshold};
    return outcomes.at(static_cast<size_t>(test));
  }
};

/// A target that no leaf gave a weight has no score.
using Scores = std::vector<std::optional<double>>;

struct Forest {
  std::vector<TreeNode> nodes;
  Ints roots;

  const TreeNode& leaf(int64_t index, Row sample) const {
    for (size_t depth = 0; depth < nodes.size(); ++depth) {
      const TreeNode& node = nodes[checked_index(index, std::ssize(nodes))];
      if (node.test == Test::Leaf) return node;
      const double x = sample[checked_index(node.feature, std::ssize(sample))];
      index = node.passes(x) ? node.if_true : node.if_false;
    }
    fail("a tree has a cycle");
  }

  Scores scores(Row sample, int64_t targets, Aggregate aggregate) const {
    Scores totals(targets);
    for (const int64_t root : roots) {
      for (auto [target, weight] : leaf(root, sample).weights) {
        std::optional<double>& total = totals[checked_index(target, targets)];
        if (aggregate == Aggregate::Average) weight /= static_cast<double>(roots.size());
        total = !total                        ? weight
                : aggregate == Aggregate::Min ? std::min(*total, weight)
                : aggregate == Aggregate::Max ? std::max(*total, weight)
                                              : *total + weight;
      }
    }
    return totals;
  }
};

/// An attribute, or its twin that is a tensor, with a number for each of `count` things.
Numbers column(const Node& node, const std::string& attribute, size_t count) {
  Numbers numbers = listed_numbers(node, {attribute, attribute + "_as_tensor"});
  require(numbers.size() == count, "{} must have {} entries", attribute, count);
  return numbers;
}

Ints int_column(const Node& node, const std::string& attribute, size_t count) {
  Ints numbers = node.ints_attr(attribute);
  require(numbers.size() == count, "{} must have {} entries", attribute, count);
  return numbers;
}

/// What both ways share. The branches still hold the numbers that the file gives.
std::vector<TreeNode> read_nodes(const Node& node, const std::string& thresholds_attribute) {
  const Ints features = node.ints_attr("nodes_featureids");
  const Numbers thresholds = column(node, thresholds_attribute, features.size());
  const Ints if_true = int_column(node, "nodes_truenodeids", features.size());
  const Ints if_false = int_column(node, "nodes_falsenodeids", features.size());
  const Ints passes_nan = node.ints_attr("nodes_missing_value_tracks_true");
  std::vector<TreeNode> nodes;
  for (size_t i = 0; i < features.size(); ++i) {
    nodes.push_back({.feature = features[i],
                     .threshold = thresholds[i],
                     .passes_nan = i < passes_nan.size() && passes_nan[i] != 0,
                     .if_true = if_true[i],
                     .if_false = if_false[i]});
  }
  return nodes;
}

Test test_named(std::string_view mode) {
  constexpr std::array<std::string_view, 8> kModes{"BRANCH_LEQ",    "BRANCH_LT", "BRANCH_GTE",
                                                   "BRANCH_GT",     "BRANCH_EQ", "BRANCH_NEQ",
                                                   "BRANCH_MEMBER", "LEAF"};
  const auto* found = std::ranges::find(kModes, mode);
  require(found != kModes.end(), "a node's mode cannot be {}", mode);
  return static_cast<Test>(found - kModes.begin());
}

/// Before opset 5, a node is known by its tree and its number there. The attributes of the leaves'
/// weights start with `prefix`.
Forest read_numbered_forest(const Node& node, const std::string& prefix) {
  Forest forest{.nodes = read_nodes(node, "nodes_values")};
  const size_t count = forest.nodes.size();
  const Ints trees = int_column(node, "nodes_treeids", count);
  const Ints numbers = int_column(node, "nodes_nodeids", count);
  const auto* modes = node.attribute<std::vector<std::string>>("nodes_modes");
  require(modes && modes->size() == count, "nodes_modes must have {} entries", count);
  std::map<std::pair<int64_t, int64_t>, int64_t> positions;
  for (size_t i = 0; i < count; ++i) positions.emplace(std::pair(trees[i], numbers[i]), i);
  const auto position = [&](int64_t tree, int64_t number) {
    const auto found = positions.find({tree, number});
    require(found != positions.end(), "tree {} has no node {}", tree, number);
    return found->second;
  };
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 || trees[i] != trees[i - 1]) forest.roots.push_back(i);
    TreeNode& branch = forest.nodes[i];
    branch.test = test_named((*modes)[i]);
    if (branch.test == Test::Leaf) continue;
    branch.if_true = position(trees[i], branch.if_true);
    branch.if_false = position(trees[i], branch.if_false);
  }

  const Ints targets = node.ints_attr(prefix + "_ids");
  const Ints leaf_trees = int_column(node, prefix + "_treeids", targets.size());
  const Ints leaves = int_column(node, prefix + "_nodeids", targets.size());
  const Numbers weights = column(node, prefix + "_weights", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    forest.nodes[position(leaf_trees[i], leaves[i])].weights.emplace_back(targets[i], weights[i]);
  }
  return forest;
}

/// From opset 5, branches and leaves are two lists. Here the leaves follow the branches.
Forest read_indexed_forest(const Node& node) {
  Forest forest{.nodes = read_nodes(node, "nodes_splits"), .roots = node.ints_attr("tree_roots")};
  const auto count = std::ssize(forest.nodes);
  const Numbers modes = column(node, "nodes_modes", count);
  const Ints true_is_leaf = int_column(node, "nodes_trueleafs", count);
  const Ints false_is_leaf = int_column(node, "nodes_falseleafs", count);
  const Numbers members = listed_numbers(node, {"membership_values"});
  auto member = members.begin();
  for (int64_t i = 0; i < count; ++i) {
    TreeNode& branch = forest.nodes[i];
    require(modes[i] >= 0 && modes[i] <= 6, "a node's mode cannot be {}", modes[i]);
    branch.test = static_cast<Test>(static_cast<int>(modes[i]));
    if (true_is_leaf[i] != 0) branch.if_true = checked_sum(branch.if_true, count);
    if (false_is_leaf[i] != 0) branch.if_false = checked_sum(branch.if_false, count);
    // NaN ends each set.
    while (branch.test == Test::Member && member != members.end()) {
      const double value = *member++;
      if (std::isnan(value)) break;
      branch.members.push_back(value);
    }
  }
  const Ints targets = node.ints_attr("leaf_targetids");
  const Numbers weights = column(node, "leaf_weights", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    forest.nodes.push_back({.weights = {{targets[i], weights[i]}}});
  }
  return forest;
}

Numbers base_values(const Node& node) {
  return listed_numbers(node, {"base_values", "base_values_as_tensor"});
}

Numbers with_base(const Scores& scores, Numbers base) {
  base.resize(scores.size());
  for (size_t i = 0; i < scores.size(); ++i) base[i] += scores[i].value_or(0);
  return base;
}

void regress_by(KernelCall& call, const Forest& forest, Aggregate aggregate, DType type) {
  const int64_t targets = required_int(call, "n_targets");
  const Numbers base = base_values(call.node());
  const Transform transform = post_transform(call);
  const auto predict = [&](Row sample) -> Prediction {
    return {transformed(with_base(forest.scores(sample, targets, aggregate), base), transform)};
  };
  regress(call, Samples(call), targets, predict, type);
}

void tree_ensemble(KernelCall& call) {
  const int64_t aggregate = call.node().int_attr("aggregate_function", 1);
  require(aggregate >= 0 && aggregate <= 3, "aggregate_function cannot be {}", aggregate);
  regress_by(call, read_indexed_forest(call.node()), static_cast<Aggregate>(aggregate),
             call.input(0).dtype());
}

void tree_regressor(KernelCall& call) {
  constexpr std::array kAggregates{Aggregate::Sum, Aggregate::Average, Aggregate::Min,
                                   Aggregate::Max};
  const size_t index = choice(call, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  regress_by(call, read_numbered_forest(call.node(), "target"), kAggregates[index], DType::Float);
}

void tree_classifier(KernelCall& call) {
  const Node& node = call.node();
  const Forest forest = read_numbered_forest(node, "class");
  const Tensor classes = required_list(node, {"classlabels_int64s", "classlabels_strings"});
  const Numbers base = base_values(node);
  const Transform transform = post_transform(call);
  // For two classes, converters give the second one's score under a single id, and only the signs
  // of the weights tell whether it is a probability.
  const bool has_one_score = classes.size() == 2 && listed(node, {"class_ids"}).is_uniform();
  const bool is_probability =
      has_one_score &&
      std::ranges::min(listed_numbers(node, {"class_weights", "class_weights_as_tensor"})) >= 0;
  classify(call, Samples(call), classes, classes.size(), [&](Row sample) -> Prediction {
    const Scores given = forest.scores(sample, classes.size(), Aggregate::Sum);
    const Numbers scores = with_base(given, base);
    if (!has_one_score) return {transformed(scores, transform), best_of(scores)};
    const double score = scores[given[1] ? 1 : 0];
    const bool has_both = given[1] || base.size() == 2;
    return {has_both ? transformed(scores, transform) : two_sided(score, is_probability, transform),
            score > (is_probability ? 0.5 : 0) ? 1 : 0};
  });
}

}  // namespace

void add_tree_kernels(KernelTable& table) {
  table.add({.op = "ai.onnx.ml.TreeEnsemble", .since = 5}, tree_ensemble);
  table.add({.op = "ai.onnx.ml.TreeEnsembleRegressor"}, tree_regressor);
  table.add({.op = "ai.onnx.ml.TreeEnsembleClassifier"}, tree_classifier);
}

}  // namespace onnx_opt::kernels
