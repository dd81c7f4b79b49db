#include "verify/runnable_part.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "exec/session.hpp"
#include "feeds/feed_generator.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

/// How often a part that does not run is made smaller.
constexpr int kMaxCuts = 8;

/// Rewrites may rename what a node reads, so an operand is known by its reader.
std::string operand_name(const Node& node, size_t index) {
  return text("operand {} of {} {}", index, node.full_op(), node.label());
}

Port port_like(const Value& value) {
  std::vector<DeclaredAxis> axes;
  for (const Dim& dim : *value.shape) {
    axes.push_back({dim.constant(), dim.is_constant() ? "" : dim.to_string()});
  }
  return {.name = value.name, .dtype = value.dtype, .axes = std::move(axes)};
}

void add_inner_names(const Node& node, std::unordered_set<std::string>& names) {
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Node* inner : all_nodes(*subgraph)) {
      for (const Value* result : inner->outputs()) {
        if (result) names.insert(result->name);
      }
    }
  }
}

/// The user's feeds were made for the whole model, so it is no error if a part cannot use them.
Trials run_part(const Model& regions, const RunnablePart& part, VerifyOptions options) {
  if (options.inputs.feeds.empty()) return run_trials(regions, options);
  if (!part.adds_inputs()) {
    try {
      return run_trials(regions, options);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): generated feeds take their place
    }
  }
  options.inputs.feeds.clear();
  Trials trials = run_trials(regions, options);
  trials.remarks.emplace_back("The given inputs were not used: the model cannot run whole.");
  return trials;
}

bool give_up_failed_node(RunnablePart& part, const Trials& trials) {
  const Node* node = trials.failed_node;
  if (!node || !node->output() || !can_execute(*node)) return false;
  part.give_up(node->output()->name, trials.problem);
  return true;
}

}  // namespace

RunnablePart::RunnablePart(const Model& original) : original_(with_shapes(original)) {
  std::map<std::string, std::vector<const Node*>> by_operator;
  for (const Node* node : original_.graph().nodes()) {
    if (can_execute(*node)) continue;
    by_operator[node->full_op()].push_back(node);
    add_inner_names(*node, lost_names_);
    for (const Value* result : node->outputs()) {
      if (!result) continue;
      if (result->shape && is_readable(result->dtype)) {
        new_input_index_[result->name] = new_inputs_.size();
        new_inputs_.push_back(port_like(*result));
      } else if (!node->domain.empty()) {
        // An operand is no guess at what a standard operator, such as a Loop, returns.
        stand_ins_[result->name] = stand_in_for(*result);
      }
    }
  }
  for (const auto& [op, nodes] : by_operator) {
    const std::string others = nodes.size() > 1 ? text(" and {} more", nodes.size() - 1) : "";
    reasons_.push_back(text("{} '{}'{}, which cannot be executed", op, nodes[0]->label(), others));
  }
  for (const Port& input : original_.graph().inputs()) {
    if (input.dtype != DType::Undefined) continue;
    reasons_.push_back(text("what follows from input '{}', which is not a tensor", input.name));
  }
  plan();
}

void RunnablePart::give_up(const std::string& result, const std::string& reason) {
  lost_names_.insert(result);
  reasons_.push_back(text("'{}' and what follows from it: {}", result, reason));
  plan();
}

void RunnablePart::give_up_stand_ins() {
  uses_stand_ins_ = false;
  new_inputs_.clear();
  plan();
}

/// Decides on the outputs, and notes the names of all that is lost.
void RunnablePart::plan() {
  Region region;
  const ValueSet lost = bridge_gaps(original_, region);
  const auto is_computed = [&](const Value* value) {
    return value && value->producer() && !lost.contains(value) && !region.fed.contains(value);
  };
  outputs_.clear();
  std::unordered_set<std::string> taken;
  std::vector<std::string> given;
  const auto add_output = [&](const std::string& name) {
    if (taken.insert(name).second) outputs_.push_back(name);
  };
  for (const Port& output : original_.graph().outputs()) {
    if (!lost.contains(output.value)) add_output(output.name);
  }
  for (const Node* node : original_.graph().nodes()) {
    const bool is_lost = std::ranges::any_of(
        node->outputs(), [&](const Value* value) { return lost.contains(value); });
    const bool runs = can_execute(*node);
    if (runs && !is_lost) continue;
    add_inner_names(*node, lost_names_);
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      const Value* operand = node->input(index);
      if (is_computed(operand)) {
        add_output(runs ? operand->name : operand_name(*node, index));
      } else if (!runs && operand && !lost.contains(operand)) {
        given.push_back(operand_name(*node, index));
      }
    }
    for (const Value* capture : node->captures()) {
      if (is_computed(capture)) add_output(capture->name);
    }
  }
  // Weights and inputs can be mixed up too, but comparing only them would check nothing.
  if (!outputs_.empty()) std::ranges::for_each(given, add_output);
  for (const Value* value : lost) lost_names_.insert(value->name);
}

RunnablePart::ValueSet RunnablePart::bridge_gaps(const Model& model, Region& region) const {
  ValueSet lost;
  for (const Port& input : model.graph().inputs()) {
    if (input.dtype == DType::Undefined) {
      lost.insert(input.value);
    } else {
      region.inputs.push_back(input);
      region.fed[input.value] = input.name;
    }
  }
  region.inputs.insert(region.inputs.end(), new_inputs_.begin(), new_inputs_.end());
  for (const Node* node : model.graph().nodes()) {
    const bool runs = can_execute(*node);
    const bool lacks_operand = std::ranges::any_of(
        operands_of(*node), [&](const Value* operand) { return lost.contains(operand); });
    const bool is_given_up = std::ranges::any_of(node->outputs(), [&](const Value* result) {
      return result && lost_names_.contains(result->name);
    });
    for (const Value* result : node->outputs()) {
      if (!result) continue;
      const bool has_value = runs ? !lacks_operand && !is_given_up
                                  : uses_stand_ins_ && bridge(*node, *result, lost, region);
      if (!has_value) lost.insert(result);
    }
  }
  return lost;
}

bool RunnablePart::bridge(const Node& node, const Value& result, const ValueSet& lost,
                          Region& region) const {
  if (const auto found = new_input_index_.find(result.name); found != new_input_index_.end()) {
    region.fed[&result] = new_inputs_[found->second].name;
    return true;
  }
  const auto stand_in = stand_ins_.find(result.name);
  const Value* operand =
      stand_in == stand_ins_.end() ? nullptr : node.input(stand_in->second.operand);
  if (!operand || lost.contains(operand)) return false;
  region.replaced[&result] = stand_in->second;
  return true;
}

Model RunnablePart::cut(const Model& model) const {
  Region region;
  const ValueSet lost = bridge_gaps(model, region);
  std::unordered_map<std::string, const Value*> offered;
  for (const auto& [name, value] : values_by_name(model)) offered.emplace(name, value);
  for (const Port& output : model.graph().outputs()) offered[output.name] = output.value;
  for (const Node* node : model.graph().nodes()) {
    if (can_execute(*node)) continue;
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      if (node->input(index)) offered[operand_name(*node, index)] = node->input(index);
    }
  }
  for (const std::string& name : outputs_) {
    const auto found = offered.find(name);
    if (found != offered.end() && !lost.contains(found->second))
      region.outputs.emplace_back(*found);
  }
  return extract_region(model, region);
}

std::vector<std::string> RunnablePart::left_out(const Journal& journal,
                                                size_t& rewrites_covered) const {
  std::unordered_set<std::string> lost = lost_names_;
  std::map<std::string, std::vector<const AppliedRewrite*>> by_kind;
  rewrites_covered = 0;
  for (const AppliedRewrite& rewrite : journal.applied) {
    if (std::ranges::none_of(rewrite.results, [&](auto& name) { return lost.contains(name); })) {
      ++rewrites_covered;
      continue;
    }
    by_kind[rewrite.kind].push_back(&rewrite);
    for (const NodeRecord& node : rewrite.added)
      lost.insert(node.outputs.begin(), node.outputs.end());
  }
  std::vector<std::string> phrases = reasons_;
  for (const auto& [kind, rewrites] : by_kind) {
    const std::string others = rewrites.size() > 1 ? text(" and {} more", rewrites.size() - 1) : "";
    phrases.push_back(text("the rewrite {} at '{}'{}", kind, rewrites[0]->node, others));
  }
  return phrases;
}

Trials run_regions(const Model& original, const Trials& failure, RunnablePart& part, Model& regions,
                   const VerifyOptions& options) {
  std::vector<std::string> remarks;
  for (const NamedTensors& feeds : options.inputs.feeds) conform_feeds(original, feeds, remarks);
  give_up_failed_node(part, failure);
  for (int cuts = 0; cuts <= kMaxCuts && !part.is_empty(); ++cuts) {
    regions = part.cut(original);
    Trials trials = run_part(regions, part, options);
    // A stand-in may be what rejects other sizes.
    trials.pinned_axes.clear();
    if (!trials.trials.empty()) return trials;
    if (!give_up_failed_node(part, trials) || cuts == kMaxCuts / 2) part.give_up_stand_ins();
  }
  return {};
}

}  // namespace onnx_opt
