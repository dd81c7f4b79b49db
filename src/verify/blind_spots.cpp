#include "verify/blind_spots.hpp"

#include <algorithm>
#include <unordered_set>

#include "ops/traits.hpp"
#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

/// Labels, flags and empty lists can come out right by luck.
bool is_coarse(const NamedTensor& output) {
  const Tensor& tensor = output.tensor;
  return !is_float(tensor.dtype()) || tensor.size() == 0 ||
         (tensor.size() > 1 && tensor.is_uniform());
}

/// Quantizers are left out: they keep what they are given, only more coarsely.
bool decides(const Node& node) {
  return has_trait(node, Trait::Chooses) ||
         (jumps_at_threshold(node) && !has_trait(node, Trait::Quantizes));
}

/// Whether some layers end in a choice, as a router's do, or those that predict durations in
/// speech.
bool has_layers_behind_a_decision(const Model& model) {
  std::unordered_set<const Value*> activations;
  for (const Node* node : model.graph().nodes()) {
    const bool reads_one = std::ranges::any_of(
        operands_of(*node), [&](const Value* operand) { return activations.contains(operand); });
    if (reads_one && decides(*node)) return true;
    if (has_trait(*node, Trait::Product | Trait::Convolves | Trait::Recurrent) ||
        (reads_one && !has_trait(*node, Trait::ReadsShape))) {
      activations.insert(node->outputs().begin(), node->outputs().end());
    }
  }
  return false;
}

int64_t count_fusions(const Model& model) {
  return std::ranges::count_if(model.graph().nodes(), [](const Node* node) {
    return has_trait(*node, Trait::NormalizesRows | Trait::Attends) ||
           node->domain == kMicrosoftDomain;
  });
}

bool is_identical(const OutputCheck& output) {
  return output.comparison.agreement == Agreement::Same;
}

}  // namespace

bool outputs_can_hide_faults(const Model& expected, const Model& actual, const Trial& trial,
                             const TrialResult& result) {
  if (!is_float(trial.precision)) return false;
  // If not even the rounding of new fusions has reached the outputs, a fault in them would not.
  const bool is_numb = std::ranges::all_of(result.outputs, is_identical) &&
                       count_fusions(actual) > count_fusions(expected);
  return is_numb || std::ranges::any_of(trial.outputs, is_coarse) ||
         has_layers_behind_a_decision(expected);
}

}  // namespace onnx_opt
