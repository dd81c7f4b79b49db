#include "verify/blind_spots.hpp"

#include <algorithm>
#include <unordered_set>

#include "verify/recording.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kLayers = "MatMul|Gemm|Einsum|Conv|ConvTranspose|LSTM|GRU|RNN";
constexpr std::string_view kDecisions =
    "ArgMax|ArgMin|TopK|Hardmax|NonMaxSuppression|Ceil|Floor|Round|Sign|Less|LessOrEqual|Greater|"
    "GreaterOrEqual";
/// The standard's fused operators.
constexpr std::string_view kFusions = "LayerNormalization|RMSNormalization|Attention";

/// Labels, flags and empty lists can come out right by luck.
bool is_coarse(const NamedTensor& output) {
  const Tensor& tensor = output.tensor;
  return !is_float(tensor.dtype()) || tensor.size() == 0 ||
         (tensor.size() > 1 && tensor.is_uniform());
}

bool decides(const Node& node) {
  return node.is(kDecisions) ||
         (node.is("Cast") && is_integer(static_cast<DType>(node.int_attr("to", 0))));
}

/// Whether some layers end in a choice, as a router's do, or those that predict durations in
/// speech.
bool has_layers_behind_a_decision(const Model& model) {
  std::unordered_set<const Value*> activations;
  for (const Node* node : model.graph().nodes()) {
    const bool reads_one = std::ranges::any_of(
        operands_of(*node), [&](const Value* operand) { return activations.contains(operand); });
    if (reads_one && decides(*node)) return true;
    if (node->is(kLayers) || (reads_one && !node->is("Shape|Size"))) {
      activations.insert(node->outputs().begin(), node->outputs().end());
    }
  }
  return false;
}

int64_t count_fusions(const Model& model) {
  return std::ranges::count_if(model.graph().nodes(), [](const Node* node) {
    return node->is(kFusions) || node->domain == kMicrosoftDomain;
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
