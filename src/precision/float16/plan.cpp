#include "precision/float16/plan.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "ops/quantization.hpp"
#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

using Reason = KeptNode::Reason;
using Values = std::span<Value* const>;

bool is_float32(const Value* value) { return value && value->dtype == DType::Float; }

bool any_of(Values values, const std::function<bool(const Value&)>& holds) {
  return std::ranges::any_of(values, [&](const Value* value) { return value && holds(*value); });
}

/// Asks the target about the node as it would be, by changing its values' types for a moment.
bool target_takes(const Target& target, const Node& node, const Float16Form& form) {
  if (!target.has(node.full_op(), DType::Float16)) return false;
  if (target.objection(node)) return true;
  std::vector<Value*> changed;
  for (const auto& [values, flags] :
       {std::pair(node.inputs(), &form.inputs), std::pair(node.outputs(), &form.outputs)}) {
    for (size_t index = 0; index < values.size(); ++index) {
      if ((*flags)[index]) changed.push_back(values[index]);
    }
  }
  for (Value* value : changed) value->dtype = DType::Float16;
  const bool takes = !target.objection(node);
  for (Value* value : changed) value->dtype = DType::Float;
  return takes;
}

Ranges with_constants(const Model& model, Ranges ranges) {
  std::vector<const Graph*> graphs{&model.graph()};
  for (const Node* node : all_nodes(model.graph()))
    std::ranges::copy(node->subgraphs(), std::back_inserter(graphs));
  for (const Graph* graph : graphs) {
    for (const Value* constant : graph->constants()) ranges[constant].include(constant->constant);
  }
  return ranges;
}

/// What scales a quantized product, and all that leads to a quantizer, which turns a rounding into
/// a whole step.
Nodes around_quantization(const Model& model) {
  const std::vector<Node*> nodes = all_nodes(model.graph());
  Nodes after, ahead;
  const auto is_product = [&](const Value& value) { return after.contains(value.producer()); };
  for (const Node* node : nodes) {
    if (has_trait(*node, Trait::ReadsQuantized) ||
        (node->is("Cast|Mul") && any_of(node->inputs(), is_product)))
      after.insert(node);
  }
  const auto leads_there = [&](const Value& value) {
    const auto is_ahead = [&](const Use& use) { return ahead.contains(use.node); };
    return is_float32(&value) && std::ranges::any_of(value.uses(), is_ahead);
  };
  for (const Node* node : std::views::reverse(nodes)) {
    if (has_trait(*node, Trait::Quantizes) || any_of(node->outputs(), leads_there))
      ahead.insert(node);
  }
  ahead.merge(after);
  return ahead;
}

}  // namespace

/// One walk over the model, in which each node follows what its operands have become.
class Planner::Pass {
 public:
  Pass(const Planner& planner, const Nodes& restored) : planner_(planner), restored_(restored) {}

  Plan run() && {
    const Graph& graph = planner_.model_.graph();
    for (const Port& input : graph.inputs()) {
      if (!is_float32(input.value)) continue;
      activations_.insert(input.value);
      if (range_of(*input.value).has_fill) plan_.masks.insert(input.value);
      if (converts(input) && !input.default_value) plan_.halves.insert(input.value);
    }
    visit(graph);
    for (const Port& output : graph.outputs()) plan_.returns[&graph].push_back(converts(output));
    return std::move(plan_);
  }

 private:
  Range range_of(const Value& value) const {
    const auto found = planner_.ranges_.find(&value);
    return found == planner_.ranges_.end() ? Range() : found->second;
  }
  bool is_half(const Value& value) const { return plan_.halves.contains(&value); }
  bool is_activation(const Value& value) const { return activations_.contains(&value); }

  /// Whether it holds huge numbers that may not be clamped.
  bool has_huge_data(const Value& value) const {
    return range_of(value).has_fill &&
           (!plan_.masks.contains(&value) || planner_.fills_.needs_size(value));
  }

  bool converts(const Port& port) const {
    if (!planner_.convert_io_ || !is_float32(port.value)) return false;
    if (range_of(*port.value).largest > 4 * kWidest || has_huge_data(*port.value)) {
      fail("--convert-io: '{}' takes values beyond float16's largest, 65504", port.name);
    }
    return true;
  }

  bool is_too_wide_but_for_fills(const Value& value) const {
    // A constant holds no surprises.
    return range_of(value).largest > (value.constant ? 4 * kWidest : kWidest);
  }

  bool is_too_wide(const Value& value) const {
    return is_too_wide_but_for_fills(value) || has_huge_data(value);
  }

  /// One reader may take as a mask what another needs as it is.
  bool is_too_wide_for(const Node& reader, const Value& operand) const {
    if (is_too_wide_but_for_fills(operand)) return true;
    if (!has_huge_data(operand)) return false;
    return !plan_.masks.contains(&operand) ||
           std::ranges::any_of(operand.uses(), [&](const Use& use) {
             return use.node == &reader && planner_.fills_.needs_size(use);
           });
  }

  bool is_too_narrow(const Value& value) const {
    const float largest = range_of(value).largest;
    return largest > 0 && largest < kNarrowest && (!value.constant || is_weight(value));
  }

  /// What stands in the way of float16, whatever the node's operands become.
  std::optional<Reason> standing_reason(const Node& node) const {
    if (ops::is_quantization(node) || planner_.quantized_.contains(&node) ||
        std::ranges::any_of(node.inputs(), ops::is_dequantized)) {
      return Reason::Quantized;
    }
    if (!planner_.forms_.contains(&node)) return Reason::Unsupported;
    if (restored_.contains(&node)) return Reason::Budget;
    const auto was_seen = [&](const Value& value) { return planner_.ranges_.contains(&value); };
    return any_of(node.outputs(), was_seen) ? std::nullopt : std::optional(Reason::Unreached);
  }

  std::optional<Reason> reason_to_keep(const Node& node) const {
    if (const auto reason = standing_reason(node)) return reason;
    const auto is_unfit_input = [&](const Value& v) {
      return is_too_wide_for(node, v) || is_too_narrow(v);
    };
    const auto is_unfit_result = [&](const Value& v) { return is_too_wide(v) || is_too_narrow(v); };
    if (any_of(node.inputs(), is_unfit_input) || any_of(node.outputs(), is_unfit_result))
      return Reason::Range;
    return std::nullopt;
  }

  void visit(const Graph& graph) {
    for (const Value* constant : graph.constants()) visit_constant(*constant);
    for (const Node* node : graph.nodes()) {
      has_trait(*node, Trait::ControlFlow) ? visit_control_flow(*node) : visit(*node);
    }
  }

  /// A float32 node reads a float16 weight through a Cast, unless it is there to be exact.
  void visit_constant(const Value& constant) {
    if (range_of(constant).has_fill) plan_.masks.insert(&constant);
    if (!is_weight(constant) || plan_.masks.contains(&constant)) return;
    activations_.insert(&constant);
    const auto needs_float32 = [&](const Use& use) {
      if (has_trait(*use.node, Trait::ControlFlow)) return false;
      return standing_reason(*use.node).value_or(Reason::Unreached) != Reason::Unreached;
    };
    if (!is_too_wide(constant) && !is_too_narrow(constant) &&
        std::ranges::none_of(constant.uses(), needs_float32)) {
      plan_.halves.insert(&constant);
    }
  }

  void visit(const Node& node) {
    const bool is_active = any_of(node.inputs(), [&](const Value& v) { return is_activation(v); });
    const bool hands_on_mask =
        any_of(node.inputs(), [&](const Value& v) { return plan_.masks.contains(&v); }) &&
        !has_trait(node, Trait::Softmax | Trait::Attends);
    bool gives_float = false;
    for (const Value* output : node.outputs()) {
      if (!is_float32(output)) continue;
      gives_float = true;
      if (is_active) activations_.insert(output);
      if (hands_on_mask) plan_.masks.insert(output);
    }
    if (!is_active) return;
    if (const auto reason = reason_to_keep(node)) {
      if (gives_float) plan_.kept.push_back({node.full_op(), node.label(), *reason});
      return;
    }
    if (saves_casts_in_float32(node, gives_float)) return;
    const Float16Form& form = planner_.forms_.at(&node);
    plan_.reads[&node] = form.inputs;
    for (size_t index = 0; index < form.outputs.size(); ++index) {
      if (form.outputs[index]) plan_.halves.insert(node.output(index));
    }
    if (gives_float) plan_.converted.push_back(&node);
  }

  /// A node whose activations all arrive in float32 stays so if it computes nothing that float16
  /// speeds up, or if all its readers would cast the result back.
  bool saves_casts_in_float32(const Node& node, bool gives_float) const {
    if (any_of(node.inputs(), [&](const Value& v) { return is_half(v) || is_weight(v); })) {
      return false;
    }
    if (!gives_float || has_trait(node, Trait::MovesData)) return true;
    const auto is_kept = [&](const Use& use) {
      return standing_reason(*use.node) ||
             any_of(use.node->outputs(), [&](const Value& v) { return is_too_wide(v); });
    };
    return !any_of(node.outputs(), [&](const Value& output) {
      return output.uses().empty() || !std::ranges::all_of(output.uses(), is_kept);
    });
  }

  void inherit(const Value* from, const Value* to) {
    if (!from || !is_float32(to)) return;
    if (is_activation(*from)) activations_.insert(to);
    if (plan_.masks.contains(from)) plan_.masks.insert(to);
  }

  /// A body's input has the type of its first value. A result is float16 if it is so in every
  /// branch, or if it is carried into such an input.
  void visit_control_flow(const Node& node) {
    const std::vector<Graph*> bodies = node.subgraphs();
    // A Loop's body gives its condition first, and takes the count and the condition first.
    const size_t skipped = node.is("Loop") ? 1 : 0;
    const size_t carried = node.is("If") ? 0
                           : skipped > 0
                               ? std::max<size_t>(node.inputs().size(), 2) - 2
                               : node.inputs().size() - node.int_attr("num_scan_inputs", 0);
    std::vector<bool>& reads = plan_.reads[&node];
    reads.resize(node.inputs().size());
    for (const Graph* body : bodies) {
      for (size_t index = 0; index < std::min(body->inputs().size(), reads.size()); ++index) {
        const Value* inner = body->inputs()[index].value;
        inherit(node.input(index), inner);
        const Value* last =
            index - 2 * skipped < carried ? node.output(index - 2 * skipped) : nullptr;
        reads[index] = is_float32(inner) && node.input(index) && is_half(*node.input(index)) &&
                       !is_too_wide(*inner) && !(last && is_too_wide(*last));
        if (reads[index]) plan_.halves.insert(inner);
      }
      visit(*body);
    }

    for (const Graph* body : bodies) plan_.returns[body].resize(body->outputs().size());
    for (size_t index = 0; index + skipped < bodies.at(0)->outputs().size(); ++index) {
      bool half = true;
      for (const Graph* body : bodies) {
        const Value* returned = body->outputs()[index + skipped].value;
        inherit(returned, node.output(index));
        half &= is_half(*returned) || (!is_activation(*returned) && bodies.size() > 1 &&
                                       is_float32(returned) && !is_too_wide(*returned));
      }
      half &= node.output(index) && is_activation(*node.output(index));
      if (index < carried) half = reads[index + 2 * skipped];
      for (const Graph* body : bodies) plan_.returns[body][index + skipped] = half;
      if (half && node.output(index)) plan_.halves.insert(node.output(index));
    }
  }

  const Planner& planner_;
  const Nodes& restored_;
  Plan plan_;
  std::unordered_set<const Value*> activations_;
};

Planner::Planner(Model& model, Ranges seen, const Target& target, bool convert_io)
    : model_(model),
      ranges_(with_constants(model, std::move(seen))),
      fills_(model, ranges_),
      quantized_(around_quantization(model)),
      convert_io_(convert_io) {
  for (const Node* node : all_nodes(model.graph())) {
    std::optional<Float16Form> form = float16_form(*node);
    if (form && target_takes(target, *node, *form)) forms_.emplace(node, std::move(*form));
  }
}

Plan Planner::plan(const Nodes& restored) const { return Pass(*this, restored).run(); }

}  // namespace onnx_opt
