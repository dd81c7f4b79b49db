#include "patterns/attention/emitters.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/dim_terms.hpp"
#include "rewrite/emit.hpp"
#include "rewrite/emit_control.hpp"
#include "rewrite/emit_view.hpp"

namespace onnx_opt::attention {
namespace {

View emit_multiplied(Patch& patch, const Attention& a, const View& view, const Value* factor) {
  const Value* operand = emit_operand(patch, a, view, view.layout);
  Dims dims = view.layout.dims();
  dims.front() = a.batch;
  return {patch.add("Mul", {operand, factor}), Layout::dense(dims)};
}

Layout reshaped(const Layout& layout, const Dims& dims) {
  const std::optional<Layout> result = layout.reshaped(dims);
  if (!result)
    throw Declined(decline("heads-unaligned", "the query heads do not fall into groups"));
  return *result;
}

}  // namespace

Sources emit_sources(Patch& patch, const Attention& a, const Masking& masking) {
  Sources sources{a.query.view(true), a.key.view(true), a.value.view(false), masking.scale};
  sources.scale *= sources.query.scale * sources.key.scale;
  if (a.cache) {
    sources.key = a.cache->new_key.view(false);
    sources.value = a.cache->new_value.view(false);
  }
  if (a.scales_queries)
    sources.query.source =
        emit_scaled(patch, sources.query.source, scale_attribute(std::exchange(sources.scale, 1)));
  if (const Value* factor = emit_factor(patch, a, masking.row_steps))
    sources.query = emit_multiplied(patch, a, sources.query, factor);
  if (const Value* factor = emit_factor(patch, a, masking.key_steps))
    sources.key =
        emit_multiplied(patch, a, sources.key, emit_permuted(patch, factor, {0, 1, 3, 2}));
  return sources;
}

const Value* emit_operand(Patch& patch, const Attention& a, const View& view,
                          const Layout& layout) {
  const Value* operand = emit_cast(patch, emit_layout(patch, view.source, layout), a.type);
  if (layout.dims().front() == a.batch) return operand;
  for (const Dim& size : broadcast_operands(a.batch)) {
    if (broadcast_of(operand->dim(0), size) == operand->dim(0)) continue;
    Dims copies(layout.rank(), 1);
    copies.front() = size;
    operand = emit_expand(patch, operand, copies);
  }
  return operand;
}

// Keys and values may come with their heads on an axis, unless a cache is to be joined to them or
// their heads differ in size.
Inputs emit_multi_head_operands(Patch& patch, const Attention& a, const Sources& sources) {
  int saved_by_merging = 0;
  for (const View* view : {&sources.key, &sources.value})
    saved_by_merging += layout_cost(*view->source, view->layout) -
                        layout_cost(*view->source, heads_merged(view->layout));
  const bool merged = a.cache || a.value_head_size != a.head_size || saved_by_merging >= 0;
  const Layout query = heads_merged(grouped_rows(a, sources.query.layout));
  Inputs inputs{emit_operand(patch, a, sources.query, query)};
  for (const View* view : {&sources.key, &sources.value})
    inputs.push_back(
        emit_operand(patch, a, *view, merged ? heads_merged(view->layout) : view->layout));
  return inputs;
}

const Node& emit_multi_head_node(Patch& patch, const Attention& a, const Inputs& given,
                                 const Attributes& attributes, size_t results) {
  constexpr int64_t kWidestWithoutBias = 4096;
  Inputs inputs = given;
  inputs.resize(std::max<size_t>(inputs.size(), 4));
  const int64_t width = inputs[0]->dim(-1).offset();
  if (!inputs[3] && width > kWidestWithoutBias &&
      !patch.target().allows("wide-attention-without-bias")) {
    const int64_t value_width =
        inputs[2]->dim(-1).offset() * (inputs[2]->rank() == 4 ? a.key_heads() : 1);
    inputs[3] = patch.constant(Tensor::zeros(a.type, {2 * width + value_width}));
  }
  return patch.add_node(kMultiHead, inputs, attributes, results);
}

Attributes multi_head_attributes(const Attention& a, double scale) {
  return {{"num_heads", a.key_heads()}, {"scale", scale_attribute(scale)}};
}

float scale_attribute(double scale) {
  if (!std::isnormal(static_cast<float>(scale)))
    throw Declined(decline("scale-out-of-range", "the scale {:g} does not fit a float", scale));
  return static_cast<float>(scale);
}

Layout grouped_rows(const Attention& a, const Layout& by_head) {
  const Dims dims = by_head.dims();
  return reshaped(by_head, {dims[0], a.key_heads(), dims[2] * a.group, dims[3]});
}

Context context_of_grouped_rows(const Attention& a, const Value* result) {
  const Dims grouped{a.batch, a.key_heads(), a.query_length * a.group, a.value_head_size};
  return {result, reshaped(heads_split(grouped), a.context_dims())};
}

Attention within_branch(Attention a) {
  a.cache.reset();
  a.takes_projections = false;
  return a;
}

Inputs source_values(const Attention& a) {
  Inputs values{a.query.view(true).source, a.key.view(true).source, a.value.view(false).source};
  if (a.cache)
    values.insert(values.end(),
                  {a.cache->new_key.view(false).source, a.cache->new_value.view(false).source});
  return values;
}

Context emit_either(Patch& patch, const Attention& a, const Value* condition,
                    const std::function<Context()>& when_true,
                    const std::function<Context()>& when_false, std::string_view false_name) {
  const auto merged = [&](const Context& context) {
    return emit_layout(patch, context.value, heads_merged(context.by_head));
  };
  return {emit_if(patch, condition, source_values(a),
                  {"fused_attention", [&] { return merged(when_true()); }},
                  {false_name, [&] { return merged(when_false()); }}),
          heads_split(a.context_dims())};
}

const Value* emit_reduced(Patch& patch, std::string_view reduction, const Value* x) {
  if (x->rank() > 0) x = patch.add(reduction, {x}, {{"keepdims", int64_t{0}}});
  return emit_cast(patch, x, DType::Float);
}

void replace_presents(Patch& patch, const Cache& cache, const Node& fused) {
  patch.replace(cache.key_concat->output(), fused.output(1));
  patch.replace(cache.value_concat->output(), fused.output(2));
}

}  // namespace onnx_opt::attention
