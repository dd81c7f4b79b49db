#include <cmath>
#include <limits>

#include "patterns/analysis/interval.hpp"
#include "patterns/attention/emitters.hpp"
#include "rewrite/emit_view.hpp"
#include "rewrite/rule.hpp"

namespace onnx_opt::attention {

namespace {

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

Outcome emit_standard(Patch& patch, const Attention& described, const Masking& masking) {
  Attention a = described;
  if (a.type != DType::Float)
    return decline("element-type", "ONNX Runtime runs the standard Attention far slower in {}",
                   dtype_name(a.type))
        .advise("use --target onnxruntime");
  // Runtimes disagree on where the diagonal lies when there are more keys than queries.
  const bool is_causal = masking.is_causal && a.query_length == a.key_length;
  const Value* bias = is_causal ? nullptr : emit_bias(patch, a, masking, false);
  // ONNX Runtime 1.24 refuses a mask for each query head beside fewer heads of keys.
  if (a.group > 1 && bias && bias->dim(1) != 1) a = ungrouped(a);

  const Sources sources = emit_sources(patch, a, masking, a.cache.has_value());
  if (auto outcome = scale_objection(sources.scale)) return *outcome;
  if (sources.scale < 0) return decline("scale-out-of-range", "the scale is negative");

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
  Attributes attributes{{"scale", static_cast<float>(sources.scale)}};
  if (merged)
    attributes.insert(attributes.end(),
                      {{"q_num_heads", a.heads}, {"kv_num_heads", a.key_heads()}});
  if (is_causal) attributes.push_back({"is_causal", int64_t{1}});
  inputs.push_back(bias ? emit_off_lowest(patch, bias) : nullptr);
  if (a.cache)
    inputs.insert(inputs.end(), {a.cache->key_concat->input(0), a.cache->value_concat->input(0)});

  const Node& fused = patch.add_node("Attention", inputs, attributes, a.cache ? 3 : 1);
  const Layout by_head = merged
                             ? merged_result_layout(a)
                             : Layout::dense({a.batch, a.heads, a.query_length, a.value_head_size});
  Outcome outcome = replace_context(patch, a, fused.output(), by_head);
  if (a.cache) replace_presents(patch, *a.cache, fused);
  return outcome;
}

}  // namespace onnx_opt::attention
