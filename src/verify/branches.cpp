#include "verify/branches.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/error.hpp"
#include "feeds/thresholds.hpp"
#include "ir/cloner.hpp"
#include "verify/model_run.hpp"
#include "verify/region.hpp"

namespace onnx_opt {
namespace {

class Inliner {
 public:
  Inliner(const BranchCoverage& coverage, Graph& into, std::string_view label)
      : coverage_(coverage), into_(into), label_(label) {}

  void copy_main_graph(const Graph& graph) {
    for (const Port& input : graph.inputs()) cloner_.map(*input.value, *into_.add_input(input));
    copy_nodes(graph);
    for (Port output : graph.outputs()) {
      output.value = cloner_.find(output.value);
      into_.add_output(std::move(output));
    }
  }

 private:
  void copy_nodes(const Graph& graph) {
    for (const Value* constant : graph.constants()) cloner_.copy_constant(*constant, into_);
    for (const Node* node : graph.nodes()) {
      if (const Graph* branch = coverage_.only_branch(*node)) {
        copy_nodes(*branch);
        return_from(*branch, *node);
      } else {
        keep_names_apart(*cloner_.copy_node(*node, into_));
      }
    }
  }

  /// The If's results keep their names, under which another model may have them too.
  void return_from(const Graph& branch, const Node& node) {
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      const Value* result = node.output(index);
      if (!result) continue;
      Value* returned = cloner_.find(branch.outputs()[index].value);
      Node* copy = into_.add_node("Identity", {returned}, {&result->name, 1});
      keep_names_apart(*copy);
      cloner_.map(*result, *copy->output());
    }
  }

  /// Two branches may use one name for different things. Such a name then stands for neither, since
  /// another model may have kept just one of them.
  void keep_names_apart(const Node& node) {
    for (Value* result : node.outputs()) {
      if (!result) continue;
      const auto [entry, is_new] = named_.emplace(result->name, result);
      if (is_new) continue;
      for (Value* value : {entry->second, result}) {
        value->name = text("{} ({} {})", entry->first, label_, ++renamed_);
      }
    }
  }

  const BranchCoverage& coverage_;
  Graph& into_;
  std::string_view label_;
  size_t renamed_ = 0;
  Cloner cloner_;
  std::unordered_map<std::string, Value*> named_;
};

}  // namespace

BranchCoverage::BranchCoverage(const Model& model) : model_(model) {
  for (const Node* node : all_nodes(model.graph())) {
    if (!node->is("If")) continue;
    ifs_.push_back(node);
    ways_[node] = {};
  }
}

void BranchCoverage::note(const Node& node, bool is_then) {
  // The body of an operator that runs as a function is no part of the model.
  const auto found = ways_.find(&node);
  if (found == ways_.end()) return;
  bool& taken = is_then ? found->second.then_taken : found->second.else_taken;
  if (!std::exchange(taken, true)) ++taken_;
}

const Graph* BranchCoverage::only_branch(const Node& node) const {
  const auto found = ways_.find(&node);
  if (found == ways_.end() || found->second.then_taken == found->second.else_taken) return nullptr;
  return node.graph_attr(found->second.then_taken ? "then_branch" : "else_branch");
}

bool BranchCoverage::has_gap_for_short_feeds() const {
  return std::ranges::any_of(ifs_, [this](const Node* node) {
    return (taken_ == 0 || only_branch(*node)) && !tests_large_size(*node->input(0));
  });
}

std::optional<std::string> BranchCoverage::remark() const {
  const auto is_one_sided = [this](const Node* node) { return only_branch(*node) != nullptr; };
  const auto first = std::ranges::find_if(ifs_, is_one_sided);
  if (first == ifs_.end()) return std::nullopt;
  const auto others = std::ranges::count_if(ifs_, is_one_sided) - 1;
  if (!has_gap_for_short_feeds()) {
    return text("{} If{} a branch for long inputs, which was not checked; --inputs can reach it.",
                others + 1, others > 0 ? "s have" : " has");
  }
  return text("No input took the {} branch of If '{}'{}.",
              ways_.at(*first).then_taken ? "else" : "then", (*first)->label(),
              others > 0 ? text(", nor one branch of {} more", others) : "");
}

void name_results_apart(Model& model) {
  std::unordered_set<std::string> taken;
  std::vector<Graph*> graphs = {&model.graph()};
  for (size_t next = 0; next < graphs.size(); ++next) {
    Graph& graph = *graphs[next];
    std::unordered_set<const Value*> renamed;
    for (const Node* node : graph.nodes()) {
      for (Value* result : node->outputs()) {
        if (!result || taken.insert(result->name).second || !graph.owner()) continue;
        result->name = model.scope().fresh_name(result->name);
        renamed.insert(result);
      }
      for (Graph* subgraph : node->subgraphs()) graphs.push_back(subgraph);
    }
    for (Port& output : graph.outputs()) {
      if (renamed.contains(output.value)) output.name = output.value->name;
    }
  }
}

Model with_branches_inlined(const Model& model, const NamedTensors& feeds,
                            const VerifyOptions& options, std::string_view label) {
  BranchCoverage coverage(model);
  if (coverage.gaps() == 0) return model.clone();
  try {
    const VerifyOptions in_executor = without_runtime(options);
    RunnableModel(model, in_executor).run(feeds, {.on_branch = coverage.observer()});
  } catch (const Error&) {
    return model.clone();
  }
  Model flat = empty_like(model);
  Inliner(coverage, flat.graph(), label).copy_main_graph(model.graph());
  return flat;
}

}  // namespace onnx_opt
