#include <cmath>
#include <limits>

#include "patterns/attention/emitters.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {

namespace {

constexpr int64_t kStandardOpset = 23;

/// Newer releases of ONNX Runtime take the lowest float for -inf, and give a row of it zeros where
/// the plain graph gives the mean of the values. The next float up hides a key just as well.
const Value* emit_off_lowest(Patch& patch, const Value* bias) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  if (interval_of(*bias).low > kLowest) return bias;
  const Value* is_lowest = patch.add("Equal", {bias, patch.scalar(DType::Float, kLowest)});
  const Value* next = patch.scalar(DType::Float, std::nextafter(kLowest, 0.0F));
  return patch.add("Where", {is_lowest, next, bias});
}

/// The block with its keys and values repeated for each head, as the graph has them.
Attention ungrouped(Attention a) {
  for (Operand* operand : {&a.key, &a.value}) {
    operand->copies = 1;
    operand->dims[1] = a.heads;
  }
  a.group = 1;
  a.cache.reset();
  return a;
}

}  // namespace

Context emit_standard(Patch& patch, const Attention& described, const Masking& masking) {
  Attention a = described;
  if (patch.opset() < kStandardOpset)
    throw Declined(decline("needs-opset-23", "opset {} has no Attention operator", patch.opset())
                       .advise("pass --opset 23, or use --target onnxruntime"));
  if (a.type != DType::Float)
    throw Declined(decline("element-type",
                           "ONNX Runtime runs the standard Attention far slower in {}",
                           dtype_name(a.type))
                       .advise("use --target onnxruntime"));
  if (!patch.target().allows("standard-attention-past")) a.cache.reset();
  // Runtimes disagree on where the diagonal lies when there are more keys than queries.
  const bool is_causal = masking.is_causal && a.query_length == a.key_length;
  const Value* bias = nullptr;
  if (!is_causal && !masking.bias_steps.empty())
    bias = emit_full_matrices(patch, emit_mask(patch, a, masking.bias_steps),
                              {1, 1, a.query_length, a.key_length});
  // ONNX Runtime 1.24 refuses a mask for each query head beside fewer heads of keys.
  if (a.group > 1 && bias && bias->dim(1) != 1) a = ungrouped(a);

  const Sources sources = emit_sources(patch, a, masking);
  if (sources.scale < 0) throw Declined(decline("scale-out-of-range", "the scale is negative"));

  // All three operands and the result have their heads either merged or on an axis of their own.
  const std::array views{&sources.query, &sources.key, &sources.value};
  int saved_by_merging = 1;
  for (const View* view : views)
    saved_by_merging += layout_cost(*view->source, view->layout) -
                        layout_cost(*view->source, heads_merged(view->layout));
  const bool merged = saved_by_merging > 0;

  Inputs inputs;
  for (const View* view : views)
    inputs.push_back(
        emit_operand(patch, a, *view, merged ? heads_merged(view->layout) : view->layout));
  Attributes attributes{{"scale", scale_attribute(sources.scale)}};
  if (merged)
    attributes.insert(attributes.end(),
                      {{"q_num_heads", a.heads}, {"kv_num_heads", a.key_heads()}});
  if (is_causal) attributes.push_back({"is_causal", int64_t{1}});
  inputs.push_back(bias ? emit_off_lowest(patch, bias) : nullptr);
  if (a.cache)
    inputs.insert(inputs.end(), {a.cache->key_concat->input(0), a.cache->value_concat->input(0)});

  const Node& fused = patch.add_node("Attention", inputs, attributes, a.cache ? 3 : 1);
  if (a.cache) replace_presents(patch, *a.cache, fused);
  return {fused.output(), merged ? heads_split(a.context_dims()) : Layout::dense(a.context_dims())};
}

}  // namespace onnx_opt::attention
