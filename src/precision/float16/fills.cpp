#include "precision/float16/fills.hpp"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "ops/traits.hpp"

namespace onnx_opt {
namespace {

using Values = std::vector<const Value*>;

/// Whether any number that is huge enough has the same effect there.
bool absorbs(const Use& use) {
  return has_trait(*use.node, Trait::Softmax | Trait::Attends | Trait::ReadsShape) ||
         use.node->is("Sigmoid|Exp") || (use.node->is("Clip") && use.index > 0);
}

/// Whether a huge number stays huge, or else drops out.
bool carries(const Use& use) {
  const Node& node = *use.node;
  if (has_trait(node, Trait::Casts))
    return node.output()->dtype == DType::Float || node.output()->dtype == DType::Bool;
  return node.is("Concat|Neg") || (node.is("Div") && use.index == 0) ||
         (node.is("Gemm") && use.index == 2) ||
         has_trait(node, Trait::WholeArithmetic | Trait::Clamps | Trait::MovesData | Trait::Fills |
                             Trait::Scatters | Trait::Reduces | Trait::Chooses |
                             Trait::ControlFlow);
}

/// The float32 values that `node` may hand its operands on to, in its bodies too.
Values receivers_of(const Node& node) {
  Values values(node.outputs().begin(), node.outputs().end());
  for (const Graph* body : node.subgraphs()) {
    for (const Port& port : body->inputs()) values.push_back(port.value);
  }
  std::erase_if(values, [](const Value* value) { return !value || value->dtype != DType::Float; });
  return values;
}

}  // namespace

FillUses::FillUses(const Model& model, const Ranges& ranges) {
  for (const auto& [value, range] : ranges) {
    if (range.has_fill) with_fill_.insert(value);
  }
  std::unordered_map<const Value*, Values> sources;
  Values pending;
  for (const Port& port : model.graph().outputs()) pending.push_back(port.value);
  for (Node* node : all_nodes(model.graph())) {
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      const Use use{node, index};
      if (!node->input(index) || absorbs(use)) continue;
      if (is_final(use)) pending.push_back(node->input(index));
      for (const Value* receiver : receivers_of(*node))
        sources[receiver].push_back(node->input(index));
    }
    // Each result of an If has its own sources. A loop's may change places from trip to trip.
    for (const Graph* body : node->subgraphs()) {
      for (size_t index = 0; index < body->outputs().size(); ++index) {
        for (const Value* receiver :
             node->is("If") ? Values{node->output(index)} : receivers_of(*node))
          sources[receiver].push_back(body->outputs()[index].value);
      }
    }
  }
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (data_.insert(value).second && value->dtype == DType::Float)
      std::ranges::copy(sources[value], std::back_inserter(pending));
  }
}

bool FillUses::needs_size(const Use& use) const {
  const auto is_data = [&](const Value* receiver) { return needs_size(*receiver); };
  return !absorbs(use) && (is_final(use) || std::ranges::any_of(receivers_of(*use.node), is_data));
}

/// Whether the reader itself tells one huge number from another.
bool FillUses::is_final(const Use& use) const {
  if (!has_trait(*use.node, Trait::Compares)) return !carries(use);
  return with_fill_.contains(use.node->input(1 - use.index));
}

}  // namespace onnx_opt
