// Residual and bias additions, taken into the normalization or activation that follows them.

#include <algorithm>

#include "ops/reduction.hpp"
#include "patterns/analysis/arithmetic.hpp"
#include "patterns/analysis/nodes.hpp"
#include "patterns/analysis/weights.hpp"
#include "patterns/norm/spelled_out.hpp"
#include "patterns/rules.hpp"
#include "rewrite/emit_copy.hpp"

namespace onnx_opt {
namespace {

constexpr std::string_view kSkipLargeMean = "skip-norm-of-large-mean";

/// Whether `value` is a MatMulInteger scaled back to floats. Runtimes add its bias in that step.
bool is_rescaled_integer_product(const Value* value) {
  const Node* scaling = produced_by(value, "Mul");
  return scaling && std::ranges::any_of(scaling->inputs(), [](const Value* factor) {
           const Node* cast = produced_by(factor, "Cast");
           return cast && produced_by(cast->input(0), "MatMulInteger");
         });
}

/// `x + bias` with a constant vector along the last axis, which only `reader` reads.
std::optional<ConstantOperation> private_bias(const Value* value, const Node& reader) {
  const Node* add = private_producer(value, "Add", reader);
  const auto sum = add ? constant_operation(*add) : std::nullopt;
  if (!sum || sum->x->rank() < 1 || sum->constant->rank() < 1 ||
      !broadcasts_to(*sum->constant, *sum->x) || is_rescaled_integer_product(sum->x)) {
    return std::nullopt;
  }
  const int64_t size = sum->constant->constant.size();
  const bool is_vector = sum->x->dim(-1) == size && sum->constant->dim(-1) == size;
  return is_vector ? sum : std::nullopt;
}

const Value* emit_vector(Patch& patch, const Value* constant) {
  return emit_reshaped(patch, constant, {constant->constant.size()});
}

/// Whether the fused operators can add `skip` to `input`: they broadcast only over the batch.
bool is_skip_of(const Value& skip, const Value& input) {
  if (input.rank() != 2 && input.rank() != 3) return false;
  return same_shape(skip, input) ||
         (skip.rank() >= 2 && broadcasts_to(skip, input) && skip.dim(-1) == input.dim(-1) &&
          skip.dim(-2) == input.dim(-2));
}

/// A normalization over the last axis of `sum`.
struct NormOfSum {
  const Value* sum;
  /// How often the normalization itself reads the sum.
  size_t own_reads;
  bool is_centred;
  const Value* scale;
  const Value* shift;
  float epsilon;
  const Value* result;
};

Outcome fuse_residual(const NormOfSum& norm, Patch& patch) {
  const Node& add = *norm.sum->producer();
  const Value* input = add.input(0);
  const Value* skip = add.input(1);
  if (!is_skip_of(*skip, *input)) std::swap(input, skip);
  if (!is_skip_of(*skip, *input)) {
    if (input->constant || skip->constant) return no_match();
    return decline("shapes", "the operands of {} are not proven to have one shape of 2 or 3 axes",
                   add.label());
  }
  for (const Value* parameter : {norm.scale, norm.shift}) {
    if (!parameter) continue;
    if (parameter->rank() != 1 || parameter->dim(0) != input->dim(-1) ||
        parameter->dtype != input->dtype || depends_on(*parameter, add)) {
      return decline("parameters", "{} is not a fixed vector along the last axis", parameter->name);
    }
  }

  const bool keeps_sum = norm.sum->is_output() || norm.sum->uses().size() > norm.own_reads;
  const bool is_fused_on_loading = !keeps_sum && input->rank() == 3 && same_shape(*input, *skip);
  if (norm.is_centred && !is_fused_on_loading && !patch.target().allows(kSkipLargeMean)) {
    return decline("large-mean", "on a GPU the fused operator keeps fewer digits")
        .advise("add --target onnxruntime-cpu if that is what you run");
  }

  const bool takes_bias = norm.is_centred || patch.target().allows("skip-rms-norm-bias");
  auto biased = takes_bias ? private_bias(input, add) : std::nullopt;
  if (takes_bias && !biased && same_shape(*input, *skip)) {
    biased = private_bias(skip, add);
    if (biased) skip = input;
  }
  Inputs inputs = {biased ? biased->x : input, skip, norm.scale};
  if (norm.is_centred) inputs.push_back(norm.shift);
  if (biased) inputs.push_back(emit_vector(patch, biased->constant));
  if (!inputs.back()) inputs.pop_back();

  constexpr size_t kSumOutput = 3;
  const Node& fused =
      patch.add_node(norm.is_centred ? "com.microsoft.SkipLayerNormalization"
                                     : "com.microsoft.SkipSimplifiedLayerNormalization",
                     inputs, {{"epsilon", norm.epsilon}}, keeps_sum ? kSumOutput + 1 : 1,
                     keeps_sum ? std::vector<size_t>{1, 2} : std::vector<size_t>{});
  if (keeps_sum) patch.replace(norm.sum, fused.output(kSumOutput));
  return patch.replace(norm.result, fused.output());
}

bool is_residual_sum(const Value& x, const Node& reader, const Patch& patch) {
  const Node* add = produced_by(&x, "Add");
  return add && &add->graph() == &reader.graph() &&
         patch.target().has("com.microsoft.SkipLayerNormalization", x.dtype);
}

Outcome fuse_into_standard_norm(const Node& norm, Patch& patch) {
  const Value* x = norm.input(0);
  if (!is_residual_sum(*x, norm, patch) || norm.outputs().size() != 1) return no_match();
  if (ops::normalized_axes_of(norm) != ops::AxisSpan{x->rank() - 1, x->rank()}) {
    return decline("other-axes", "it does not normalize over the last axis alone");
  }
  return fuse_residual({x, 1, norm.is("LayerNormalization"), norm.input(1), norm.input(2),
                        norm.float_attr("epsilon", 1e-5F), norm.output()},
                       patch);
}

Outcome fuse_into_spelled_rms_norm(const Node& root, Patch& patch) {
  const auto norm = match_norm(root);
  if (!norm || norm->is_centred || !is_residual_sum(*norm->x, root, patch) ||
      norm->result->dtype != norm->x->dtype || norm->axes != Ints{-1} ||
      !provably_le(1, norm->x->dim(-1)) || !norm->sizes()) {
    return no_match();
  }
  const Value* scale = emit_norm_scale(patch, *norm);
  if (!scale) return no_match();
  // The square and the quotient read the sum, unless one Cast does so for both.
  const size_t own_reads = root.output()->dtype == norm->x->dtype ? 2 : 1;
  return fuse_residual(
      {norm->x, own_reads, false, scale, nullptr, static_cast<float>(norm->epsilon), norm->result},
      patch);
}

/// The residual Add and the bias before a wide float32 layer normalization, as one Sum.
///
/// On a CPU, SkipLayerNormalization takes three times as long as Sum and LayerNormalization in ONNX
/// Runtime 1.32, and is only a little quicker in 1.26. The runtime would fuse an Add by itself.
Outcome sum_residual(const Node& root, Patch& patch) {
  // In narrower models the number of nodes counts for more than the speed of one kernel.
  constexpr int64_t kMinWidth = 256;
  const Value* x = root.input(0);
  if (!root.is("LayerNormalization")) {
    const auto norm = match_norm(root);
    if (!norm || !norm->is_centred) return no_match();
    x = norm->x;
  }
  const Node* add = produced_by(x, "Add");
  if (!add || &add->graph() != &root.graph()) return no_match();
  if (x->dtype != DType::Float || x->rank() != 3 || patch.opset() < 8 ||
      !patch.target().prefers("sum-before-norm")) {
    return decline("no-faster", "a Sum is only faster on a CPU, for float32 with three axes");
  }
  const bool is_wide = provably_le(kMinWidth, x->dim(-1));
  const bool stays_unfused =
      root.is("LayerNormalization") && !x->only_reader() && !patch.target().allows(kSkipLargeMean);
  if (!is_wide && !stays_unfused)
    return decline("narrow", "fewer nodes count for more at this width");
  for (const Value* operand : add->inputs()) {
    const auto biased = private_bias(operand, *add);
    if (!biased) continue;
    const Inputs terms = {biased->x, biased->constant, other_operand(*add, operand)};
    return patch.replace(x, patch.add("Sum", terms));
  }
  return is_wide ? patch.replace(x, patch.add("Sum", inputs_of(*add))) : no_match();
}

Outcome fuse_bias_gelu(const Node& gelu, Patch& patch) {
  const auto biased = private_bias(gelu.input(0), gelu);
  if (!biased || gelu.input(1) || !patch.target().has("com.microsoft.BiasGelu", biased->x->dtype))
    return no_match();
  const bool is_tanh = gelu.op == "FastGelu" || gelu.string_attr("approximate", "none") == "tanh";
  return patch.replace(gelu.output(),
                       patch.add(is_tanh ? "com.microsoft.FastGelu" : "com.microsoft.BiasGelu",
                                 {biased->x, emit_vector(patch, biased->constant)}));
}

}  // namespace

Rules residual_rules() {
  const std::string rms_summary =
      "Fuses a residual Add, a bias and an RMS normalization into "
      "SkipSimplifiedLayerNormalization, for ONNX Runtime";
  return {
      {"residual-sum",
       "Writes the additions before a wide float32 LayerNormalization as one Sum, which is quicker "
       "on a CPU than SkipLayerNormalization",
       op(text("LayerNormalization|{}", kRootOps)), sum_residual, kExact},
      {"skip-layer-norm",
       "Fuses a residual Add, a bias and LayerNormalization into SkipLayerNormalization, for ONNX "
       "Runtime",
       op("LayerNormalization"), fuse_into_standard_norm, kRegroups, kFusion},
      {"skip-rms-norm", rms_summary, op("RMSNormalization"), fuse_into_standard_norm, kRegroups,
       kFusion},
      {"skip-rms-norm", rms_summary, op(kRootOps), fuse_into_spelled_rms_norm, kRegroups, kFusion},
      {"bias-gelu", "Fuses a bias into BiasGelu or FastGelu, for ONNX Runtime",
       op("Gelu|com.microsoft.Gelu|com.microsoft.FastGelu"), fuse_bias_gelu, kRegroups, kFusion},
  };
}

}  // namespace onnx_opt
